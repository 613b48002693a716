from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from inference.errors import HeatmapError, InvalidInput
from traces.access.viewers import Viewer
from traces.errors import headers_of, status_of
from traces.models import Owned, Visibility
from traces.models.owned import DESCRIPTION_LENGTH, TITLE_LENGTH
from traces.web.form_errors import failure_with_labels, labelled_fields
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
        labels = {name: str(self[name].label) for name in self.fields}
        errors = labelled_fields(error, labels) if isinstance(error, InvalidInput) else {}
        for name, messages in (errors or {"": [failure_with_labels(error.message, labels)]}).items():
            if name not in self.errors:
                self.add_error(name if name in self.fields else None, " ".join(messages))


class EditForm(SharingForm):
    description = TextField(
        required=False,
        help_text=f"What should a reader notice? Plain text, at most {DESCRIPTION_LENGTH:,} characters.",
        widget=forms.Textarea({"rows": 3, "dir": "auto"}),
    )

    @classmethod
    def of(cls, viewer: Viewer, row: Owned) -> "EditForm":
        return cls(viewer, initial={name: getattr(row, name) for name in cls.base_fields})


def form_page(
    request: HttpRequest,
    template: str,
    form: SharingForm,
    context: Mapping[str, object],
    refusal: HeatmapError | None = None,
) -> HttpResponse:
    """A form with what was typed in it, and with the status that the API gives for the same refusal."""
    status = 400 if form.errors else 200
    if refusal is not None:
        form.add_refusal(refusal)
        status = status_of(refusal)
    response = render(request, template, {"form": form, **context}, status=status)
    for name, value in headers_of(refusal).items() if refusal else ():
        response[name] = value
    return response
