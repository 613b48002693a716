"""The site's own error types, and the HTTP status and headers of every error that a user reads."""

import math

from inference.errors import HeatmapError, InferenceFailed, InvalidInput, ModelUnavailable, Unsupported
from traces.disk import DiskFull
from traces.queue import NotReady, TooManyWaiters


class NotFound(HeatmapError):
    code = "not_found"


class DeadLink(NotFound):
    """A page gives its message, where any other 404 reads alike so as to give nothing away."""


class BadCredentials(HeatmapError):
    code = "invalid_token"


class Forbidden(HeatmapError):
    code = "forbidden"


class Conflict(HeatmapError):
    """The request is sound, but the trace is not in a state that allows it."""

    code = "conflict"


class LengthRequired(HeatmapError):
    code = "length_required"


class BodyTooLarge(HeatmapError):
    code = "payload_too_large"


class WrongMediaType(HeatmapError):
    code = "unsupported_media_type"


class TryLater(HeatmapError):
    """The same request may succeed after `retry_after` seconds."""

    code = "unavailable"

    def __init__(self, message: str, *, retry_after: float, code: str | None = None) -> None:
        super().__init__(message, code=code)
        self.retry_after = max(1, math.ceil(retry_after))


class LimitReached(TryLater):
    code = "rate_limited"


_STATUSES: dict[type, int] = {
    InvalidInput: 400,
    BadCredentials: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    Unsupported: 409,
    LengthRequired: 411,
    BodyTooLarge: 413,
    WrongMediaType: 415,
    LimitReached: 429,
    TryLater: 503,
    DiskFull: 503,
    NotReady: 503,
    TooManyWaiters: 503,
    ModelUnavailable: 503,
    InferenceFailed: 503,
}


def status_of(error: HeatmapError) -> int:
    return next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 400)


def headers_of(error: HeatmapError) -> dict[str, str]:
    if isinstance(error, TryLater):
        return {"Retry-After": str(error.retry_after)}
    if isinstance(error, BadCredentials):
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": "30"} if status_of(error) == 503 else {}
