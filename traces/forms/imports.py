import io
from typing import IO, Any

from django import forms

from inference.errors import HeatmapError
from inference.format.readers.limits import BadFile
from traces.forms.fields import TextField
from traces.forms.sharing import SharingForm


class ImportForm(SharingForm):
    file = forms.FileField(required=False, allow_empty_file=True)
    text = TextField(
        label="Or paste it", required=False, widget=forms.Textarea({"rows": 6, "spellcheck": "false"})
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        visibility = self.fields["visibility"]
        visibility.initial = ""
        visibility.widget.choices = [("", "Automatic"), *visibility.widget.choices]

    def clean(self) -> dict[str, Any]:
        has_file, has_text = self.cleaned_data.get("file") is not None, bool(self.cleaned_data.get("text"))
        if has_file == has_text:
            self.add_error(None, f"Choose a file or paste its text{', not both' if has_file else ''}.")
        elif has_file and len(self.files.getlist("file")) > 1:
            self.add_error("file", "Import one file at a time.")
        return self.cleaned_data

    def add_refusal(self, error: HeatmapError) -> None:
        """A refusal of the content names its own place, and is as true of pasted text as of a file."""
        if isinstance(error, BadFile):
            self.add_error(None, error.message)
        else:
            super().add_refusal(error)

    def content(self) -> tuple[IO[bytes], str]:
        """What to import, and its name if it came as a file."""
        file = self.cleaned_data["file"]
        return (io.BytesIO(self.cleaned_data["text"].encode()), "") if file is None else (file, file.name)
