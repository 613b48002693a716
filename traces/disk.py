"""Recognising a full disk among the errors of the database and of files."""

import errno
import shutil
import sqlite3

from django.db import connection

from inference.errors import HeatmapError

POSTGRES_DISK_FULL = "53100"
# Less than SQLite needs to open or to extend its write-ahead log.
LEAST_FREE_BYTES = 2**20


class DiskFull(HeatmapError):
    code = "disk_full"

    def __init__(self) -> None:
        super().__init__(
            "This site's disk is full, so nothing new can be stored. "
            "Whoever runs it needs to free some space."
        )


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
