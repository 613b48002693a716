"""The site's errors, in the shape and with the status that each contract gives them."""

from django.http import HttpResponse
from msgspec import Struct

from inference.errors import HeatmapError, InferenceFailed, ModelUnavailable, Unsupported
from traces.errors import LimitReached, NotReady, TooManyWaiters, headers_of, status_of
from traces.jobs.synchronous import Abandoned, TimedOut
from traces.web.json_responses import json_response

# As nginx logs it. Nobody is there to read the answer.
CLIENT_GONE = 499
STATUSES: dict[type[HeatmapError], int] = {
    Unsupported: 400,
    TooManyWaiters: 429,
    Abandoned: CLIENT_GONE,
    InferenceFailed: 500,
    NotReady: 503,
    TimedOut: 504,
}
RETRY_SECONDS = {429: 1, 503: 5}
TRAIL_CODES = {
    422: "invalid_request",
    429: "busy",
    500: "inference_failed",
    503: "not_ready",
    504: "timeout",
}


class ExplorerError(Struct, frozen=True):
    error: str


class TrailProblem(Struct, frozen=True):
    code: str
    message: str


class TrailError(Struct, frozen=True):
    error: TrailProblem


def explorer_error(error: HeatmapError, status: int | None = None) -> HttpResponse:
    # The explorer's contract has one status for whatever is wrong with the model.
    status = status or (500 if isinstance(error, ModelUnavailable) else _status(error))
    return _answer(ExplorerError(error.message), error, status)


def trail_error(error: HeatmapError, status: int | None = None) -> HttpResponse:
    status = status or _status(error)
    status = 422 if status == 400 else status
    is_own_code = error.code in ("prompt_too_long", LimitReached.code)
    code = error.code if is_own_code else TRAIL_CODES.get(status, error.code)
    return _answer(TrailError(TrailProblem(code, error.message)), error, status)


def _status(error: HeatmapError) -> int:
    if error.code == "time_limit":
        return 504
    return STATUSES.get(type(error)) or status_of(error)


def _answer(body: Struct, error: HeatmapError, status: int) -> HttpResponse:
    headers = {} if status == 500 else headers_of(error)
    if status in RETRY_SECONDS:
        headers.setdefault("Retry-After", str(RETRY_SECONDS[status]))
    return json_response(body, status, headers)
