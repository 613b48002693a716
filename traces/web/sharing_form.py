from typing import Any

from django import forms

from inference.errors import HeatmapError, InvalidInput
from traces.access.viewers import Viewer
from traces.models import Owned, Visibility
from traces.models.owned import DESCRIPTION_LENGTH, TITLE_LENGTH
from traces.web.form_errors import with_labels
from traces.web.form_fields import TextField

AUDIENCES = {
    Visibility.UNLISTED: "Anyone with the link",
    Visibility.PUBLIC: "Everyone, in the gallery",
    Visibility.PRIVATE: "Only me",
}


class SharingForm(forms.Form):
    """A trace's title and visibility, which every form that makes or changes one asks for."""

    title = TextField(required=False, widget=forms.TextInput({"maxlength": TITLE_LENGTH, "dir": "auto"}))
    visibility = TextField(
        label="Who will see it", required=False, initial=Visibility.UNLISTED, widget=forms.RadioSelect
    )

    def __init__(self, viewer: Viewer, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        may_publish = viewer.may_publish or self.initial.get("visibility") == Visibility.PUBLIC
        self.fields["visibility"].widget.choices = [
            (value, label) for value, label in AUDIENCES.items() if may_publish or value != Visibility.PUBLIC
        ]

    def values(self) -> dict[str, Any]:
        """What was filled in, as the API would be sent it."""
        return {name: value for name, value in self.cleaned_data.items() if value is not None}

    def add_refusal(self, error: HeatmapError) -> None:
        """Show a service's refusal, beside the fields that it names."""
        faults = error.fields if isinstance(error, InvalidInput) else {}
        labels = {name: str(self[name].label) for name in self.fields}
        for name, messages in (faults or {"": [error.message]}).items():
            if name not in self.errors:
                self.add_error(name if name in self.fields else None, with_labels(" ".join(messages), labels))


class EditForm(SharingForm):
    description = TextField(
        required=False,
        help_text=f"What should a reader notice? Plain text, at most {DESCRIPTION_LENGTH:,} characters.",
        widget=forms.Textarea({"rows": 3, "dir": "auto"}),
    )

    @classmethod
    def of(cls, viewer: Viewer, row: Owned) -> "EditForm":
        return cls(viewer, initial={name: getattr(row, name) for name in cls.base_fields})
