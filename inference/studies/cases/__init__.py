"""Read a study's cases from a file or from pasted cells. The content alone says which format it is.

Every refusal is an `InvalidInput` that names the cause and the place.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from inference.errors import InvalidInput
from inference.fields import Boolean, Field
from inference.format.readers.encoding import to_utf8, unfence, unzip
from inference.format.readers.limits import BadFile, check_size
from inference.studies.cases import delimited, objects, workbook
from inference.studies.cases.table import MAX_BYTES, MAX_CASES, NO_HEADER, Cases, ReadOptions, column_key

__all__ = [
    "HEADER",
    "MAX_BYTES",
    "MAX_CASES",
    "NO_HEADER",
    "Cases",
    "cases_from_records",
    "column_key",
    "read_cases",
]

HEADER = Field(
    "header",
    Boolean("False if the table's first row is a case. Its columns are then column1, column2 and so on."),
    True,
)


def read_cases(
    data: bytes | str,
    *,
    wanted: Collection[str] = (),
    has_header: bool = True,
    max_cases: int = MAX_CASES,
    max_bytes: int = MAX_BYTES,
) -> Cases:
    """`wanted` are the columns that the study uses. They settle which row is the header, and which sheet.

    Without a header, every row is a case, and the columns are `column1`, `column2` and so on.
    """
    content = data.encode(errors="replace") if isinstance(data, str) else data
    check_size(len(content), max_bytes)
    options = ReadOptions(frozenset(map(column_key, wanted)), max_cases, max_bytes, has_header)
    if workbook.recognises(content):
        return workbook.read(content, options)
    text, warnings = to_utf8(unzip(content, max_bytes))
    text = unfence(text)
    if not text.strip():
        raise BadFile("The file is empty.")
    cases = objects.read(text, options) if objects.recognises(text) else delimited.read(text, options)
    return replace(cases, warnings=warnings + cases.warnings)


def cases_from_records(
    records: Sequence[Mapping[str, Any]], *, has_header: bool = True, max_cases: int = MAX_CASES
) -> Cases:
    """Cases that came as a list of objects in a request."""
    try:
        return objects.from_records(records, ReadOptions(max_cases=max_cases, has_header=has_header))
    except BadFile as error:
        raise InvalidInput.of("cases", error.message) from error
