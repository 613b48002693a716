from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from inference.errors import HeatmapError
from inference.fields import only
from traces.forms.imports import ImportForm
from traces.services.access.viewers import viewer_of
from traces.services.imports import Imported, import_file
from traces.services.sharing import SHARING_FIELDS
from traces.views.form_page import form_page


@require_http_methods(["GET", "HEAD", "POST"])
def import_page(request: HttpRequest) -> HttpResponse:
    viewer = viewer_of(request)
    form = ImportForm(viewer, request.POST, request.FILES) if request.method == "POST" else ImportForm(viewer)
    refusal = None
    if form.is_valid():
        content, name = form.content()
        try:
            imported = import_file(viewer, content, name=name, sharing=only(form.values(), SHARING_FIELDS))
        except HeatmapError as error:
            refusal = error
        else:
            return _show(request, imported)
    context = {"viewer": viewer, "limit": settings.HEATMAP_MAX_IMPORT_BYTES}
    return form_page(request, "traces/import.html", form, context, refusal)


def _show(request: HttpRequest, imported: Imported) -> HttpResponse:
    """One trace's own page gives its warnings. Several are listed, under the warnings of them all."""
    if len(imported.traces) == 1:
        return redirect(imported.traces[0].row)
    messages.success(request, f"Imported {len(imported.traces)} traces.")
    for warning in imported.warnings:
        messages.warning(request, warning)
    return redirect(f"{reverse('gallery')}?mine=true")
