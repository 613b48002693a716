"""Refuse a body by its stated length, before anything reads it. Django's own limit spares uploads."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from inference.errors import HeatmapError, InvalidInput
from traces.middleware.errors import refusal
from traces.services.errors import BodyTooLarge, LengthRequired
from traces.services.studies.submit import max_cases_bytes

IMPORT_PATHS = ("/api/imports/", "/import/")
STUDY_PATHS = ("/api/studies/", "/api/studies/preview/", "/studies/new/")
# So that a file of exactly the limit still fits, with its multipart boundaries and other fields.
MULTIPART_ALLOWANCE = 16 * 1024


class BodyLimitMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        fault = _fault(request)
        return None if fault is None else refusal(request, fault, view)


def _fault(request: HttpRequest) -> HeatmapError | None:
    if "Transfer-Encoding" in request.headers:
        # Django would take such a body for an empty one.
        return LengthRequired("Send the body with a Content-Length header, not in chunks.")
    try:
        length = int(request.META.get("CONTENT_LENGTH") or 0)
    except ValueError:
        return InvalidInput("Content-Length must be a whole number.")
    limit, allowance = settings.HEATMAP_MAX_BODY_BYTES, 0
    if request.path_info in IMPORT_PATHS:
        limit, allowance = settings.HEATMAP_MAX_IMPORT_BYTES, MULTIPART_ALLOWANCE
    elif request.path_info in STUDY_PATHS:
        limit, allowance = max_cases_bytes(), limit
    if length > limit + allowance:
        return BodyTooLarge(
            f"The body must be at most {limit:,} bytes ({limit / 2**20:.3g} MB); found {length:,}."
        )
    return None
