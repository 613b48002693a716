"""Cases from CSV, TSV or cells pasted from a spreadsheet."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from inference.format.readers.limits import BadFile, check_count, quote
from inference.format.readers.sheet import Sheet
from inference.studies.cases.table import (
    SAMPLE_ROWS,
    Cases,
    Expectations,
    Header,
    Row,
    build,
    find_header,
)

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_SAMPLE_BYTES = 2**20
# A spreadsheet may save all of its million rows, empty or not.
_MAX_LINES = 1_100_000
_MAX_CELLS = 8_000_000
# Prose has commas too, so without a known name they only count if nearly every row has the same number.
_LEAST_FIT = 0.75


def read(text: bytes, expected: Expectations) -> Cases:
    check_count(max(text.count(b"\n"), text.count(b"\r") // 2), _MAX_LINES, "lines")
    sheet, header = _choose(text, expected)
    check_count(text.count(sheet.delimiter.encode()), _MAX_CELLS, "cells")
    if header.width > 1 and sheet.delimiter != "\t":
        # Spaces count in a prompt, so they go only if the header too has one after every delimiter.
        cells = next((cells for line, cells in sheet.rows(()) if line == header.number), [])
        sheet = replace(sheet, is_padded=all(cell.startswith(" ") for cell in cells[1:] if cell))
    try:
        return build(header, _rows(sheet, header), "Line", expected)
    except BadFile:
        # Spreadsheets copy a cell such as `"Fine", she said` as it is, where a CSV file would quote it.
        plain = replace(sheet, has_quotes=False)
        if sheet.delimiter == "\t" and _is_broken(sheet) and _is_even(plain, header):
            return build(header, _rows(plain, header), "Line", expected)
        raise


def _choose(text: bytes, expected: Expectations) -> tuple[Sheet, Header]:
    """The delimiter that gives the wanted columns or, failing that, the highest table of several columns."""
    start = text[:_SAMPLE_BYTES].decode(errors="ignore").encode()
    found = {
        delimiter: header
        for delimiter in _DELIMITERS
        if (header := find_header(_sample(Sheet.whole(start, delimiter)), expected))
    }
    if not found:
        next(Sheet.whole(text, ",").rows(()), None)
        raise BadFile("The file is empty.")

    def rank(delimiter: str) -> tuple[int, bool, int]:
        header = found[delimiter]
        is_table = header.width > 1 and (
            header.matches > 0 or header.fit >= _LEAST_FIT or (header.is_first and _are_names(header))
        )
        # With a single column, only a tab can end a cell.
        return header.matches, is_table, -header.number if is_table else delimiter == "\t"

    best = max(found, key=rank)
    rivals = [delimiter for delimiter in found if rank(delimiter) == rank(best)]
    rivals = [each for each in rivals if found[each].fit == max(found[rival].fit for rival in rivals)]
    if len(rivals) > 1 and rank(best)[1] and rivals[0] != "\t":
        first, second = (_DELIMITERS[delimiter] for delimiter in rivals[:2])
        raise BadFile(
            f"Line {found[best].number} could be split at its {first} or at its {second}. "
            "Put quotes around the columns' names, or save the table as xlsx."
        )
    return Sheet.whole(text, rivals[0]), found[rivals[0]]


def _are_names(header: Header) -> bool:
    return all(" " not in cell.strip() for cell in header.cells)


def _sample(sheet: Sheet) -> list[Row]:
    """The first rows, as far as they can be read with this delimiter."""
    rows: list[Row] = []
    with suppress(BadFile):
        for line, cells in islice(replace(sheet, is_padded=True).rows(()), SAMPLE_ROWS):
            if any(cell.strip(" \t,;") for cell in cells):
                rows.append((line, cells))
    return rows


def _rows(sheet: Sheet, header: Header) -> Iterator[Row]:
    for line, cells in sheet.rows(()):
        surplus = next((cell for cell in cells[len(header.cells) :] if cell.strip()), None)
        if line > header.number and surplus is not None:
            raise BadFile(
                f"Line {line} has {len(cells)} cells, but the header has {len(header.cells)}, so "
                f"{quote(surplus)} has no column. Put quotes around a text that holds "
                f"{_DELIMITERS[sheet.delimiter]}."
            )
        # Windows and browsers write the line breaks inside a cell their own way too.
        yield line, [cell.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") for cell in cells]


def _is_broken(sheet: Sheet) -> bool:
    try:
        for _ in sheet.rows(()):
            pass
    except BadFile:
        return True
    return False


def _is_even(sheet: Sheet, header: Header) -> bool:
    return all(len(cells) == len(header.cells) for line, cells in sheet.rows(()) if line > header.number)
