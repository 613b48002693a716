"""What is in the test database."""

from contextlib import contextmanager

import pytest
from django.db import connection
from django.db.backends.signals import connection_created

from inference.format.parts import PART_TYPES
from traces import storage


def load_whole_trace(row):
    return storage.load_trace(row, *PART_TYPES)


@contextmanager
def database_limited_to(spare_pages):
    """SQLite then gives the error that it gives on a full disk."""
    if connection.vendor != "sqlite":
        pytest.skip("Only SQLite's size can be capped.")
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        (pages,) = cursor.execute("PRAGMA page_count").fetchone()

    def limit(count=pages + spare_pages, **_):
        connection.cursor().execute(f"PRAGMA max_page_count = {count}")

    limit()
    connection_created.connect(limit)
    try:
        yield
    finally:
        connection_created.disconnect(limit)
        limit(10**9)
