from typing import Any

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

    def content(self) -> tuple[bytes, str]:
        """The bytes to import, and the file's name if they came as one."""
        file = self.cleaned_data["file"]
        return (self.cleaned_data["text"].encode(), "") if file is None else (file.read(), file.name)
