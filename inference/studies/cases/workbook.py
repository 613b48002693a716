"""Cases from an xlsx workbook. A cell is the text that the spreadsheet shows, with dates in ISO 8601."""

import datetime
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from xlfmt import format_value

from inference.format.readers.limits import BadFile, check_count, check_size, quote
from inference.format.readers.sheet import MAX_COLUMNS, SAMPLE_ROWS, Row, extent, filled, find_header
from inference.studies.cases.table import TOTALS, Cases, ReadOptions, build, list_names, numbered_columns

# Unpacked, a workbook may be this many times the limit on a file.
_EXPANSION = 3
_MAX_PARTS = 5_000
_MAX_TAGS = 4_000_000
_MAX_CELLS = 4_000_000
# A merged range takes about as much memory as this many cells, and counts as that many.
_CELLS_PER_MERGE = 10
# Applying a number format takes time by its length. This counts the characters over all cells.
_MAX_FORMATTING = 10_000_000
_MAX_FORMAT_LENGTH = 255
_LISTED_ROWS = 10
# How a workbook spells a control character. Its text `_x0041_` is no such thing.
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")

# By its first row, each merged range's columns and its last row.
Merges = dict[int, list[tuple[range, int]]]


def recognises(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def read(data: bytes, options: ReadOptions) -> Cases:
    check_count(data.count(b"PK\x01\x02"), _MAX_PARTS, "parts")
    try:
        with warnings.catch_warnings():
            # They are about styles and extensions, which do not matter here.
            warnings.filterwarnings("ignore", module="openpyxl")
            return _read_best_sheet(_Workbook(_unpack(data, options.max_bytes * _EXPANSION)), options)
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
        self._data, self._cells, self._formatting = data, 0, 0
        # By sheet and column, a cell whose number format could not be applied.
        self.unformatted: defaultdict[str, dict[int, str]] = defaultdict(dict)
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
            texts = ["" if cell.value is None else self._shown(cell) for cell in cells]
            if any(text.strip() for text in texts):
                yield number, texts

    def layout(self, title: str) -> tuple[Merges, set[int]]:
        """The merged ranges and hidden rows. openpyxl gives them only of a sheet that is whole in memory."""
        from openpyxl.utils import range_boundaries
        from openpyxl.xml.functions import iterparse

        merges: Merges = defaultdict(list)
        hidden_rows, number = set(), 0
        with self._formulas[title]._get_source() as source:
            for _, element in iterparse(source):
                if element.tag.endswith("}row"):
                    number = int(float(element.get("r", number + 1)))
                    if element.get("hidden") in ("1", "true"):
                        hidden_rows.add(number)
                elif element.tag.endswith("}mergeCell"):
                    left, top, right, bottom = (edge or 1 for edge in range_boundaries(element.get("ref")))
                    if columns := range(left - 1, min(right, MAX_COLUMNS)):
                        merges[top].append((columns, bottom))
                        self._count_cells(len(columns) + _CELLS_PER_MERGE)
                element.clear()
        return merges, hidden_rows

    def fill(self, rows: Iterable[Row], merges: Merges, across: Collection[int] = ()) -> Iterator[Row]:
        """Each merged text is repeated downwards, and sideways into the columns `across`."""
        merged: dict[int, tuple[int, str]] = {}
        for number, own_cells in rows:
            # A title or a note is alone in its row. Like the name of a total, it is no column's value.
            cells, is_alone = own_cells.copy(), filled(own_cells) == 1
            for columns, last_row in merges.get(number, ()):
                text = cells[columns[0]] if columns[0] < len(cells) else ""
                is_value = not is_alone and not TOTALS.fullmatch(text[:20].strip())
                reached = [columns[0], *(at for at in columns if is_value and at in across)]
                merged |= dict.fromkeys(reached, (last_row, text))
            merged = {at: found for at, found in merged.items() if found[0] >= number}
            self._count_cells(len(merged))
            for at, (_, text) in merged.items():
                cells += [""] * (at + 1 - len(cells))
                cells[at] = cells[at] or text
            yield number, cells

    def _shown(self, cell: Any) -> str:
        match value := cell.value:
            case str():
                return _CONTROL.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
            case bool():
                return str(value).upper()
            case datetime.datetime() if value.time() == datetime.time.min:
                return value.date().isoformat()
            case datetime.date():
                return str(value)
        if (number_format := cell.number_format).lower() not in ("general", "@"):
            self._formatting += len(number_format)
            check_count(self._formatting, _MAX_FORMATTING, "characters of number formats")
            with suppress(ArithmeticError, LookupError, TypeError, ValueError):
                if len(number_format) <= _MAX_FORMAT_LENGTH:
                    number = (
                        value / datetime.timedelta(days=1) if isinstance(value, datetime.timedelta) else value
                    )
                    # The spaces around it only line the column up.
                    return str(format_value(number, number_format)).strip()
            self.unformatted[cell.parent.title].setdefault(cell.column - 1, cell.coordinate)
        # With no format, what is shown depends on the column's width. A spreadsheet keeps 15 digits.
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    def _count_cells(self, count: int) -> None:
        self._cells += count
        check_count(self._cells, _MAX_CELLS, "cells")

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
            self._count_cells(len(cells) + 1)
            if cells:
                yield number, cells


def _read_best_sheet(book: _Workbook, options: ReadOptions) -> Cases:
    """The sheet with the wanted columns or, failing that, the only one that holds a table."""
    tables, ranks = {}, {}
    for title in book.visible_sheets:
        rows = book.rows(title)
        sample = list(islice(rows, SAMPLE_ROWS))
        if header := find_header(sample, options.count_names):
            tables[title] = sample, rows
            ranks[title] = header.matches, sample[-1][0] > header.number, filled(header.cells) > 1
    if not tables:
        raise BadFile("The workbook is empty.")
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise BadFile(
            f"The cases could be on any of the sheets {list_names(best)}. "
            "Hide the other sheets, or copy the cells and paste them."
        )
    cases = _read_sheet(book, best[0], *tables[best[0]], options)
    if len(tables) > 1:
        cases.warnings.append(f"Only the sheet {quote(best[0])} was read.")
    return cases


def _read_sheet(
    book: _Workbook, title: str, sample: list[Row], rest: Iterator[Row], options: ReadOptions
) -> Cases:
    (merges, hidden_rows), hidden = book.layout(title), []
    header = find_header(list(book.fill(sample, merges)), options.count_names)
    assert header is not None
    if not options.has_header:
        header = replace(header, number=0, cells=numbered_columns(max(extent(cells) for _, cells in sample)))
    named = {at: name.strip() for at, name in enumerate(header.cells) if name.strip()}

    def shown_rows() -> Iterator[Row]:
        for number, cells in book.fill(chain(sample, rest), merges, across=named):
            if number > header.number and number in hidden_rows:
                hidden.append(number)
            else:
                yield number, cells

    cases = build(header, shown_rows(), "Row", options)
    if hidden:
        more = f" and {len(hidden) - _LISTED_ROWS:,} more" if hidden[_LISTED_ROWS:] else ""
        listed = ", ".join(map(str, hidden[:_LISTED_ROWS]))
        cases.warnings.append(f"Rows that are hidden or filtered out were left out: {listed}{more}.")
    cases.warnings.extend(
        f"In the column {quote(named[at])}, the number format of {cell} could not be applied, "
        "so the plain number was read."
        for at, cell in book.unformatted[title].items()
        if at in named
    )
    return cases
