"""Responses that pages and the API share: revalidation by ETag, and streamed downloads."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Sequence

from django.http import HttpRequest, HttpResponseBase, HttpResponseNotModified, StreamingHttpResponse
from django.utils.cache import add_never_cache_headers
from django.utils.http import content_disposition_header, parse_etags

from traces.access.heavy import COMPUTING, READING, Download, gate, is_large
from traces.access.lookup import is_closed
from traces.models import Study, TraceRow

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
    in_full: bool = False,
) -> HttpResponseBase:
    """`respond()`, in its turn if the traces are large. `in_full` says that it goes through all their tokens.

    A HEAD about long ones skips the work of a body.
    """
    is_long = any(row.is_long for row in rows)
    if request.method == "HEAD" and is_long:
        # Streaming, so that it claims no Content-Length of 0.
        return StreamingHttpResponse((), content_type=content_type)
    has_ended = all(row.is_finished for row in rows)
    with gate(has_ended and is_large(rows), COMPUTING if in_full and is_long else READING):
        return respond()


def limit_stalls(request: HttpRequest) -> None:
    if connection := request.META.get("gunicorn.socket"):
        connection.settimeout(STALL_SECONDS)


def streamed(
    request: HttpRequest,
    rows: Sequence[TraceRow | Study],
    start: Callable[[], Iterable[bytes]],
    content_type: str,
    file_name: str = "",
) -> StreamingHttpResponse:
    """The chunks that `start()` gives, as a file, under the limits for large traces. HEAD makes none."""
    limit_stalls(request)
    if request.method == "HEAD" and not is_large(rows):
        # Cheap for a small trace, and it gives HEAD the refusal that GET would get.
        start()
    chunks = () if request.method == "HEAD" else Download(rows, start)
    response = StreamingHttpResponse(chunks, content_type=content_type)
    response["Content-Disposition"] = content_disposition_header(True, file_name) or ""
    return response
