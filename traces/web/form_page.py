from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from inference.errors import HeatmapError
from traces.errors import headers_of, status_of
from traces.web.sharing_form import SharingForm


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
