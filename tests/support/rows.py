"""Rows of the test database."""


def fresh(row):
    """The row as it is now."""
    return type(row).objects.get(pk=row.pk)
