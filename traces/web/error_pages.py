"""Errors in the form that the caller can read: JSON on every API's paths, and a page elsewhere."""

import logging
import re
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import IntegrityError, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin
from django.utils.module_loading import import_string
from django.views.defaults import page_not_found

from inference.errors import HeatmapError
from traces.access.viewers import SAFE_METHODS
from traces.errors import DeadLink, DiskFull, NotFound, TryLater, headers_of, is_disk_full, status_of
from traces.web.json_responses import error_response

logger = logging.getLogger(__name__)

POSTGRESQL_FOREIGN_KEY_VIOLATION = "23503"
# For answers that Django made before any API view could.
STOCK_ERRORS = {
    400: HeatmapError(
        "The request is malformed, or its Host is not one of this site's.", code="invalid_request"
    ),
    404: NotFound("There is no such route. /api/docs/ lists them."),
    500: HeatmapError("The server failed. The cause is in its log.", code="internal_error"),
}


def refusal(request: HttpRequest, error: HeatmapError, view: Callable[..., Any] | None) -> HttpResponse:
    if refuse := getattr(getattr(view, "cls", None), "refuse", None):
        return refuse(error)
    if refuse := _json_refusal(request):
        return refuse(error, None)
    if isinstance(error, NotFound) and not isinstance(error, DeadLink):
        return page_not_found(request, error)
    status = status_of(error)
    response = render(request, "error.html", {"status": status, "message": error.message}, status=status)
    for name, value in headers_of(error).items():
        response[name] = value
    return response


class ErrorMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        view = request.resolver_match.func if request.resolver_match else None
        if is_disk_full(error):
            logger.error("disk full")
            error = DiskFull()
        elif isinstance(error, OperationalError | InterfaceError):
            logger.error("database unavailable", extra={"error": type(error).__name__})
            error = TryLater("The database cannot be reached just now. Try again shortly.", retry_after=5)
        elif isinstance(error, IntegrityError) and _refers_to_deleted_row(error):
            error = NotFound("Something that this request needs has just been deleted.")
        return refusal(request, error, view) if isinstance(error, HeatmapError) else None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        refuse = _json_refusal(request)
        if refuse is None:
            return response
        status = response.status_code
        if status == 301 and request.method not in SAFE_METHODS and not request.path.endswith("/"):
            # A client would follow the redirect with a GET, and so lose its body without a word.
            response = error_response(
                NotFound("This route ends in a slash. Add it, and send the request again.")
            )
        elif status in STOCK_ERRORS and response.get("Content-Type") != "application/json":
            response = refuse(STOCK_ERRORS[status], status)
        if "Cache-Control" not in response:
            add_never_cache_headers(response)
        return response


def _refers_to_deleted_row(error: IntegrityError) -> bool:
    """A row can be deleted between a request's reading it and its saving another that refers to it."""
    cause = error.__cause__
    return (
        getattr(cause, "sqlstate", None) == POSTGRESQL_FOREIGN_KEY_VIOLATION
        or getattr(cause, "sqlite_errorname", None) == "SQLITE_CONSTRAINT_FOREIGNKEY"
    )


def _json_refusal(request: HttpRequest) -> Callable[[HeatmapError, int | None], HttpResponse] | None:
    formats = settings.JSON_ERROR_FORMATS.items()
    return next((import_string(name) for paths, name in formats if re.match(paths, request.path_info)), None)
