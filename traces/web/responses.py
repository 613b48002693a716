"""Responses that pages and the API share: revalidation by ETag, and streamed downloads."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from django.http import HttpRequest, HttpResponseBase, HttpResponseNotModified, StreamingHttpResponse
from django.utils.cache import add_never_cache_headers
from django.utils.http import content_disposition_header, parse_etags

from traces.access.heavy import Download, is_heavy, is_long, reading
from traces.access.lookup import is_closed
from traces.models import Study, TraceRow
from traces.trace import exports

# A restart may bring new code or another catalog, so it changes every ETag.
_SERVER_START = secrets.token_hex(8)
# A reader that takes nothing for this long is dropped, which frees its thread and its place.
STALL_SECONDS = 60
HTML = "text/html; charset=utf-8"


def revalidated(
    request: HttpRequest,
    rows: Sequence[TraceRow | Study],
    respond: Callable[[], HttpResponseBase],
    version: object = None,
) -> HttpResponseBase:
    """`respond()` with an ETag, or 304 without calling it. `version` is what else its content depends on.

    The caller has looked the traces up for this viewer, and a cache must ask again before each use, so one
    that was deleted or made private is never served. A private or unfinished trace is not cached at all.
    """
    if any(is_closed(row) or not row.is_finished for row in rows):
        response = respond()
        add_never_cache_headers(response)
        return response
    state = (
        _SERVER_START,
        request.get_full_path(),
        [(row.title, row.description, row.status) for row in rows],
        version,
    )
    # Weak, as it covers both the gzipped and the plain form.
    etag = f'W/"{hashlib.sha256(ascii(state).encode()).hexdigest()[:32]}"'
    is_current = etag in parse_etags(request.headers.get("If-None-Match", ""))
    response = HttpResponseNotModified() if is_current else respond()
    if response.status_code in (200, 304):
        response["ETag"] = etag
        response["Cache-Control"] = "private, no-cache, must-revalidate"
    return response


def read_traces(
    request: HttpRequest,
    rows: Sequence[TraceRow],
    content_type: str,
    respond: Callable[[], HttpResponseBase],
    *,
    text_only: bool = False,
) -> HttpResponseBase:
    """`respond()`, in its turn if the traces are large. A HEAD about long ones skips the work of a body."""
    if request.method == "HEAD" and is_long(rows):
        # Streaming, so that it claims no Content-Length of 0.
        return StreamingHttpResponse((), content_type=content_type)
    with reading(rows, text_only=text_only):
        return respond()


def limit_stalls(request: HttpRequest) -> None:
    if connection := request.META.get("gunicorn.socket"):
        connection.settimeout(STALL_SECONDS)


def streamed(
    request: HttpRequest,
    rows: Sequence[TraceRow] | Study,
    start: Callable[[], Iterable[bytes]],
    content_type: str,
) -> StreamingHttpResponse:
    """The chunks that `start()` gives, under the limits for large traces. HEAD makes none."""
    limit_stalls(request)
    if request.method == "HEAD" and not is_heavy(rows):
        # Cheap for a small trace, and it gives HEAD the refusal that GET would get.
        start()
    chunks = () if request.method == "HEAD" else Download(rows, start)
    return StreamingHttpResponse(chunks, content_type=content_type)


def download(
    request: HttpRequest,
    row: TraceRow,
    export: Callable[[TraceRow], Iterable[bytes]],
    content_type: str,
    extension: str,
) -> HttpResponseBase:
    """One of `services.exports`, as an attachment."""

    def respond() -> HttpResponseBase:
        response = streamed(request, [row], partial(export, row), content_type)
        response["Content-Disposition"] = (
            content_disposition_header(True, exports.file_name(row, extension)) or ""
        )
        return response

    return revalidated(request, [row], respond, exports.answers_version(row))


def study_download(
    request: HttpRequest,
    study: Study,
    start: Callable[[], Iterable[bytes]],
    content_type: str,
    extension: str,
) -> HttpResponseBase:
    response = streamed(request, study, start, content_type)
    response["Content-Disposition"] = f'attachment; filename="study-{study.pk}.{extension}"'
    return response
