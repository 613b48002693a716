"""JSON answers, and the one shape of every error under /api/."""

import gzip
from collections.abc import Iterator, Mapping

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.cache import patch_vary_headers
from msgspec import Struct
from rest_framework.utils.urls import replace_query_param

from inference.errors import HeatmapError, InvalidInput
from inference.format.parts import unpacked_chunks, unpacked_size
from traces.access.heavy import READING, gate
from traces.errors import headers_of, status_of

STREAMED_BYTES = 2**20


class Problem(Struct, frozen=True):
    """`fields` gives the messages for each bad field, and is empty when no field is at fault."""

    code: str
    message: str
    fields: dict[str, list[str]]


class ErrorAnswer(Struct, frozen=True):
    error: Problem


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> HttpResponse:
    body = msgspec.json.encode(value)
    return HttpResponse(body, content_type="application/json", status=status, headers=dict(headers or {}))


def page_links(request: HttpRequest, number: int, has_next: bool) -> tuple[str | None, str | None]:
    """The addresses of a list's next page and of its previous one."""
    here = request.build_absolute_uri()
    return (
        replace_query_param(here, "page", number + 1) if has_next else None,
        replace_query_param(here, "page", number - 1) if number > 1 else None,
    )


def stored_json_response(request: HttpRequest, blob: bytes) -> HttpResponseBase:
    """Gzipped JSON from the database, sent as it is to any client that can unzip it."""
    response: HttpResponseBase
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        response = HttpResponse(blob, content_type="application/json", headers={"Content-Encoding": "gzip"})
    elif unpacked_size(blob) > STREAMED_BYTES:
        chunks = () if request.method == "HEAD" else _in_turns(unpacked_chunks(blob))
        response = StreamingHttpResponse(chunks, content_type="application/json")
    else:
        response = HttpResponse(gzip.decompress(blob), content_type="application/json")
    patch_vary_headers(response, ["Accept-Encoding"])
    return response


def _in_turns(chunks: Iterator[bytes]) -> Iterator[bytes]:
    while True:
        with gate(True, READING):
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def error_response(error: HeatmapError, status: int | None = None) -> HttpResponse:
    fields = error.fields if isinstance(error, InvalidInput) else {}
    answer = ErrorAnswer(Problem(error.code, error.message, fields))
    return json_response(answer, status or status_of(error), headers_of(error))
