"""The site's own error types with their HTTP statuses, and recognising a full disk."""

import errno
import math
import shutil
import sqlite3

from django.conf import settings
from django.db import connection

from inference.errors import HeatmapError, InferenceFailed, InvalidInput, ModelUnavailable, Unsupported

POSTGRES_DISK_FULL = "53100"
# Less than SQLite needs to open or to extend its write-ahead log.
LEAST_FREE_BYTES = 2**20
POSTGRES_SIZE = "SELECT pg_database_size(current_database())"
SQLITE_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
# Deleting does not shrink the file, but new rows fill the pages that it frees.
SQLITE_REUSABLE = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"


class DiskFull(HeatmapError):
    code = "disk_full"

    def __init__(self, state: str = "This site's disk is full, so nothing new can be stored.") -> None:
        super().__init__(f"{state} Whoever runs it needs to free some space.")


def has_room(size: int) -> bool:
    """Whether the database can take this many bytes more, on its disk and under HEATMAP_DATABASE_MB.

    PostgreSQL does not tell of its disk. The data directory's stands in, which is right on one machine.
    """
    is_sqlite = connection.vendor == "sqlite"
    free = shutil.disk_usage(
        connection.settings_dict["NAME"] if is_sqlite else settings.HEATMAP_DATA_DIR
    ).free
    if most := int(settings.HEATMAP_DATABASE_MB * 2**20):
        free = min(free, most - _number(SQLITE_SIZE if is_sqlite else POSTGRES_SIZE))
    return free >= size or (is_sqlite and free + _number(SQLITE_REUSABLE) >= size)


def _number(query: str) -> int:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return int(cursor.fetchone()[0])


def is_disk_full(error: BaseException | None) -> bool:
    """Whether this error, or one that caused it, comes from a lack of space."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
        if isinstance(error, sqlite3.OperationalError):
            # With no room for its log, SQLite reports an I/O error, or that it cannot open the file.
            return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL or _has_no_room()
        if getattr(error, "sqlstate", None) == POSTGRES_DISK_FULL:
            return True
        error = error.__cause__ or error.__context__
    return False


def _has_no_room() -> bool:
    try:
        return shutil.disk_usage(connection.settings_dict["NAME"]).free < LEAST_FREE_BYTES
    except OSError:
        return False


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


class NotReady(HeatmapError):
    """No worker serves the model, or it is still being downloaded or loaded."""

    code = "not_ready"


class TooManyWaiters(HeatmapError):
    code = "busy"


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
