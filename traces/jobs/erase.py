"""Secure deletion on SQLite: removes the copies of deleted rows from the write-ahead log."""

from django.db import connection

# Writers wait while the log is emptied, so it is not worth waiting long for a slow reader.
PATIENCE_MS = 100


def erase_deleted_rows() -> None:
    """Empty the write-ahead log, which holds old copies of pages that `secure_delete` has since blanked.

    If the database is too busy, nothing happens, and the next call makes up for it.
    """
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        (usual_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {PATIENCE_MS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_ms}")
