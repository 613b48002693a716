import io
from typing import IO, Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from inference.errors import HeatmapError
from inference.fields import only
from inference.format.readers.limits import BadFile
from traces.access import heavy
from traces.access.kinds import name_of
from traces.access.sharing import SHARING_FIELDS
from traces.access.viewers import viewer_of
from traces.imports.service import Imported, import_file
from traces.render.text import printable
from traces.web.form_fields import TextField
from traces.web.sharing_form import SharingForm, form_page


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


@require_http_methods(["GET", "HEAD", "POST"])
def import_page(request: HttpRequest) -> HttpResponse:
    viewer = viewer_of(request)
    form = ImportForm(viewer, request.POST, request.FILES) if request.method == "POST" else ImportForm(viewer)
    refusal = None
    if form.is_valid():
        (file, name), sharing = form.content(), only(form.values(), SHARING_FIELDS)
        try:
            with heavy.importing(file):
                imported = import_file(viewer, file.read(), name=name, sharing=sharing)
        except HeatmapError as error:
            refusal = error
        else:
            return _show(request, imported)
    context = {"viewer": viewer, "limit": settings.HEATMAP_MAX_IMPORT_BYTES}
    return form_page(request, "traces/import.html", form, context, refusal)


def _show(request: HttpRequest, imported: Imported) -> HttpResponse:
    """One trace's own page gives its warnings. Anything more is listed, under the warnings of it all."""
    rows = [copy.row for copy in imported.copies]
    if len(rows) == 1 and not imported.is_restored:
        return redirect(rows[0])
    messages.success(request, f"Imported {name_of(rows)}.")
    for warning in imported.warnings:
        messages.warning(request, printable(warning))
    return redirect(f"{reverse('gallery')}?mine=true")
