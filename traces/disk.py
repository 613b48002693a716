"""How much room the database has left, and recognising a full disk among errors."""

import errno
import shutil
import sqlite3

from django.conf import settings
from django.db import connection

from inference.errors import HeatmapError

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
