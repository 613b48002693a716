from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from inference.errors import HeatmapError
from inference.fields import only
from traces.forms.imports import ImportForm
from traces.rendering.text import printable
from traces.services.access import heavy
from traces.services.access.viewers import viewer_of
from traces.services.adoption import name_of
from traces.services.imports import Imported, import_file
from traces.services.sharing import SHARING_FIELDS
from traces.views.form_page import form_page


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
    rows = [added.row for added in imported.everything]
    if len(rows) == 1 and not imported.is_restored:
        return redirect(rows[0])
    messages.success(request, f"Imported {name_of(rows)}.")
    for warning in imported.warnings:
        messages.warning(request, printable(warning))
    return redirect(f"{reverse('gallery')}?mine=true")
