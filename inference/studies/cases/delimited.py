"""Cases from CSV, TSV or cells pasted from a spreadsheet."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from inference.format.readers.limits import BadFile, check_count, quote
from inference.format.readers.sheet import DELIMITERS, SAMPLE_ROWS, Header, Row, Sheet, find_sheets
from inference.studies.cases.table import Cases, ReadOptions, build

# A spreadsheet may save all of its million rows, empty or not.
_MAX_LINES = 1_100_000
_MAX_CELLS = 8_000_000


def read(text: bytes, options: ReadOptions) -> Cases:
    check_count(max(text.count(b"\n"), text.count(b"\r") // 2), _MAX_LINES, "lines")
    sheet = _sheet(text, options)
    check_count(text.count(sheet.delimiter.encode()), _MAX_CELLS, "cells")
    # Spreadsheets and scripts write a tab-separated cell such as `"Fine", she said` as it is.
    most, width = options.max_cases + SAMPLE_ROWS, len(sheet.header.cells)
    bare = islice(sheet.rows(quoting=csv.QUOTE_NONE), most)
    may_be_bare = sheet.delimiter == "\t" and all(len(cells) == width for _, cells in bare)
    try:
        joined = next((line for line, cells in islice(_rows(sheet), most) if _hides_rows(sheet, cells)), None)
    except BadFile:
        if not may_be_bare:
            raise
        return build(sheet.header, _rows(sheet, has_quotes=False), "Line", options)
    is_bare = joined is not None and may_be_bare and width > 1
    cases = build(sheet.header, _rows(sheet, has_quotes=not is_bare), "Line", options)
    if is_bare:
        cases.warnings.append(
            f"Line {joined} has a quotation mark that would merge several rows or cells into one, "
            "so all quotation marks were kept as ordinary text."
        )
    elif joined is not None:
        cases.warnings.append(
            f"Line {joined} has a quotation mark, and everything up to the closing one was read as one cell. "
            "If that mark is part of your text, save the table as an Excel workbook (.xlsx)."
        )
    return cases


def _sheet(text: bytes, options: ReadOptions) -> Sheet:
    sheets = find_sheets(text, options.count_names)
    if not sheets:
        raise BadFile("The file is empty, or its first cell is too long. Look for a stray quote.")
    sheet = sheets[0]
    if sheets[1:] and sheet.delimiter != "\t" and len(sheet.header.cells) > 1:
        first, second = (DELIMITERS[one.delimiter] for one in sheets[:2])
        raise BadFile(
            f"Line {sheet.header.number} could be split at its {first} or at its {second}. "
            "Put quotes around the columns' names, or save the table as xlsx."
        )
    if options.has_header:
        return sheet
    if sheet.is_padded and options.wanted <= {"column1"}:
        # The first line is a sentence with commas.
        return Sheet(text, "\t", Header(1, [""], 0, 0, is_first=True), is_padded=False)
    return replace(sheet, header=replace(sheet.header, number=1))


def _hides_rows(sheet: Sheet, cells: list[str]) -> bool:
    """Whether a row's quotes enclose what would be whole rows without them. Prose has `, ` and `,\\n`."""
    delimiter, width = sheet.delimiter, len(sheet.header.cells)
    text = delimiter.join(cells)
    lines = [line for line in text.split("\n") if line]
    is_prose = delimiter != "\t" and (f"{delimiter} " in text or f"{delimiter}\n" in text)
    has_more = len(lines) > 1 or len(cells) < width
    return has_more and not is_prose and all(line.count(delimiter) == width - 1 for line in lines)


def _rows(sheet: Sheet, *, has_quotes: bool = True) -> Iterator[Row]:
    width, quoting = len(sheet.header.cells), csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE
    # Spaces count in a prompt, so they go only if the header too has one after every delimiter.
    for line, cells in sheet.rows(skipinitialspace=sheet.is_padded, quoting=quoting):
        if (surplus := next((cell for cell in cells[width:] if cell.strip()), None)) is not None:
            raise BadFile(
                f"Line {line} has {len(cells)} cells, but the table has {width} columns, so {quote(surplus)} "
                f"has no column. Put quotes around a text that holds {DELIMITERS[sheet.delimiter]}."
            )
        # Windows and browsers write the line breaks inside a cell their own way too.
        if "\r" in "".join(cells):
            cells = [cell.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") for cell in cells]
        yield line, cells
