"""The site's errors, in OpenAI's shape and with its statuses."""

from django.http import HttpResponse
from msgspec import Struct

from inference.errors import HeatmapError, InferenceFailed, InvalidInput, Unsupported
from inference.servers.connection import ServerFailed
from traces.errors import TooManyWaiters, headers_of, status_of
from traces.web.json_responses import json_response

STATUSES: dict[type, int] = {Unsupported: 400, TooManyWaiters: 429, InferenceFailed: 500, ServerFailed: 502}
STATUSES_BY_CODE = {"time_limit": 504, "server_timeout": 504}
TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# OpenAI's names for the site's own codes.
CODES = {
    "invalid_token": "invalid_api_key",
    "rate_limited": "rate_limit_exceeded",
    "prompt_too_long": "context_length_exceeded",
}


class CallProblem(Struct, frozen=True):
    """`param` is the field at fault, if there is one."""

    message: str
    type: str
    param: str | None
    code: str


class CallError(Struct, frozen=True):
    error: CallProblem


def status_for(error: HeatmapError) -> int:
    by_kind = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), None)
    return STATUSES_BY_CODE.get(error.code) or by_kind or status_of(error)


def error_body(error: HeatmapError, status: int | None = None) -> CallError:
    """The body of a refusal, or the last event of a stream that failed."""
    status = status or status_for(error)
    kind = TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    param = next(iter(error.fields), None) if isinstance(error, InvalidInput) else None
    return CallError(CallProblem(error.message, kind, param, CODES.get(error.code, error.code)))


def openai_error(error: HeatmapError, status: int | None = None) -> HttpResponse:
    status = status or status_for(error)
    headers = ({"Retry-After": "1"} if status == 429 else {}) | headers_of(error)
    return json_response(error_body(error, status), status, headers)
