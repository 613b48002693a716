"""Cases from an xlsx workbook. A cell is the text that the spreadsheet shows, with dates in ISO 8601."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cached_property
from itertools import chain, islice
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from inference.format.readers.limits import BadFile, check_count, check_size, quote
from inference.studies.cases.table import (
    SAMPLE_ROWS,
    Cases,
    Expectations,
    Row,
    build,
    find_header,
    list_names,
)

# Unpacked, a workbook may be this many times the limit on a file.
_EXPANSION = 3
_MAX_PARTS = 5_000
_MAX_TAGS = 4_000_000
_MAX_CELLS = 4_000_000
# Formats such as 000, 0.00, #,##0.0 and 0%.
_PLAIN_FORMAT = re.compile(r"(#,##)?(0{1,30})(?:\.(0{1,30}))?(%?)")
# How a workbook spells a control character. Its text `_x0041_` is no such thing.
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def recognises(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def read(data: bytes, expected: Expectations) -> Cases:
    check_count(data.count(b"PK\x01\x02"), _MAX_PARTS, "parts")
    try:
        with warnings.catch_warnings():
            # They are about styles and extensions, which do not matter here.
            warnings.filterwarnings("ignore", module="openpyxl")
            return _read_best_sheet(_Workbook(_unpack(data, expected.max_bytes * _EXPANSION)), expected)
    except BadFile:
        raise
    # openpyxl has no error of its own: a damaged part raises whatever its parser ran into.
    except Exception as error:
        raise BadFile(f"The workbook is damaged or cut short: {quote(str(error), 120)}.") from error


def _unpack(data: bytes, limit: int) -> bytes:
    """The same parts, uncompressed. A ZIP file can lie about their sizes, and openpyxl would not notice."""
    unpacked, tags = io.BytesIO(), 0
    with ZipFile(io.BytesIO(data)) as packed, ZipFile(unpacked, "w") as copy:
        if not any(name.startswith("xl/") and name.endswith("workbook.xml") for name in packed.namelist()):
            raise BadFile(
                "The file is a ZIP file or a document, but not xlsx. Save the table as xlsx or CSV."
            )
        parts = [part for part in packed.infolist() if part.filename.endswith((".xml", ".rels"))]
        check_size(sum(part.file_size for part in parts), limit, "Unpacked, the workbook")
        for part in parts:
            if part.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise BadFile("The workbook is packed in a way that spreadsheets do not use. Save it again.")
            with packed.open(part) as file:
                content = file.read(part.file_size)
            tags += content.count(b"<")
            check_count(tags, _MAX_TAGS, "XML tags")
            copy.writestr(part.filename, content)
    return unpacked.getvalue()


class _Workbook:
    def __init__(self, data: bytes) -> None:
        self._data, self._cells = data, 0
        self._formulas = self._open(results=False)

    @property
    def visible_sheets(self) -> list[str]:
        return [sheet.title for sheet in self._formulas.worksheets if sheet.sheet_state == "visible"]

    def rows(self, title: str) -> Iterator[Row]:
        """Each row that is not blank. The formulas' results take a second reading, made only if needed."""
        results: Iterator[tuple[int, Any]] | None = None
        for number, cells in self._cell_rows(self._formulas, title):
            if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
                results = results or self._cell_rows(self._results, title)
                cells = next(row for at, row in results if at == number)
                for cell in (cells[at] for at in formulas):
                    if cell.value is None and cell.data_type == "n":
                        raise BadFile(
                            f"Cell {cell.coordinate} of {quote(title)} is a formula that was never "
                            "calculated. Open the workbook in a spreadsheet and save it again."
                        )
            texts = ["" if cell.value is None else _shown(cell) for cell in cells]
            if any(text.strip() for text in texts):
                yield number, texts

    @cached_property
    def _results(self) -> Any:
        return self._open(results=True)

    def _open(self, *, results: bool) -> Any:
        # Imported here, since it is slow to import and most processes never see a workbook.
        from openpyxl import load_workbook

        return load_workbook(io.BytesIO(self._data), read_only=True, data_only=results, keep_links=False)

    def _cell_rows(self, book: Any, title: str) -> Iterator[tuple[int, Any]]:
        sheet = book[title]
        # Some programs write a wrong size, which would cut the table short.
        sheet.reset_dimensions()
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            self._cells += len(cells) + 1
            check_count(self._cells, _MAX_CELLS, "cells")
            if cells:
                yield number, cells


def _read_best_sheet(book: _Workbook, expected: Expectations) -> Cases:
    """The sheet with the wanted columns or, failing that, the only one that holds a table."""
    tables, ranks = {}, {}
    for title in book.visible_sheets:
        rows = book.rows(title)
        sample = list(islice(rows, SAMPLE_ROWS))
        if header := find_header(sample, expected):
            tables[title] = header, chain(sample, rows)
            ranks[title] = header.matches, sample[-1][0] > header.number, header.width > 1
    if not tables:
        raise BadFile("The workbook is empty.")
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise BadFile(
            f"The cases could be on any of the sheets {list_names(best)}. "
            "Hide the other sheets, or copy the cells and paste them."
        )
    header, body = tables[best[0]]
    cases = build(header, body, "Row", expected)
    if len(tables) > 1:
        cases.warnings.append(f"Only the sheet {quote(best[0])} was read.")
    return cases


def _shown(cell: Any) -> str:
    match value := cell.value:
        case str():
            return _CONTROL.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.datetime() if value.time() == datetime.time.min:
            return value.date().isoformat()
        case _:
            return str(value)


def _number(value: float, number_format: str) -> str:
    """A spreadsheet keeps 15 digits, and rounds halves away from zero."""
    general = str(value) if isinstance(value, int) else f"{value:.15g}"
    if not (found := _PLAIN_FORMAT.fullmatch(number_format)):
        return general
    grouped, whole, decimals, percent = found[1], len(found[2]), len(found[3] or ""), found[4]
    number = Decimal(general) * (100 if percent else 1)
    number = number.quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP, Context(prec=400))
    width = whole + (decimals + 1 if decimals else 0) + number.is_signed()
    return f"{number:0{width}{',' if grouped else ''}f}{percent}"
