"""A table of cases, and how it is found among the rows of a sheet."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from inference.format.readers.limits import MAX_NAME_LENGTH, BadFile, check_size, quote
from inference.format.readers.sheet import MAX_COLUMNS, Header, Row, filled

MAX_CASES = 20_000
MAX_CELLS = 1_000_000
MAX_BYTES = 20 * 2**20
NO_HEADER = 'If the table has no header, tick "No header", send "header": false, or give --no-header.'

_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff\u200b]+")
_RULE = re.compile(r"[\s:]*[-=]{3,}[\s:]*")
TOTALS = re.compile(r"(?i)(?:(?:grand )?totale?s?|sum|summe|gesamt|合計|合计):?(?:\n[-\d.,% ]+)*")
_UNITS = re.compile(r"(?:(?:-|%|\([^)\n]{1,12}\)|\[[^]\n]{1,12}\])(?:\n|\Z))+")
# Six words, a sentence's full stop, or a number. A single digit is no sign, since pandas names columns so.
_UNLIKE_A_NAME = re.compile(r"(?:\S+\s+){5}.*|.+\s.*\w{4}[.!]|.+。|-?\d*[.,]\d+|-?\d{2,}", re.DOTALL)


def column_key(name: str) -> str:
    """`Review Text`, `review_text` and `reviewText` are one column."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


@dataclass(frozen=True)
class Cases:
    """Each of `rows` has a cell for every column. `places` say where each was found, such as `Row 7`."""

    columns: list[str]
    rows: list[list[str]]
    places: list[str]
    warnings: list[str] = field(default_factory=list)

    def column(self, name: str) -> int | None:
        keys, key = [column_key(column) for column in self.columns], column_key(name)
        return keys.index(key) if key in keys else None

    def records(self) -> list[dict[str, str]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class ReadOptions:
    """What the caller knows before reading. `wanted` has the keys of the columns that it needs."""

    wanted: frozenset[str] = frozenset()
    max_cases: int = MAX_CASES
    max_bytes: int = MAX_BYTES
    has_header: bool = True

    def matches(self, names: Iterable[str]) -> int:
        return len(self.wanted.intersection(column_key(name[: 2 * MAX_NAME_LENGTH]) for name in names))

    def count_names(self, cells: list[str]) -> int:
        return self.matches(cells) if self.has_header else 0

    def check_cases(self, count: int, columns: int = 1) -> None:
        if count > self.max_cases:
            raise BadFile(f"There are more than {self.max_cases:,} cases, which is the limit.")
        if count * columns > MAX_CELLS:
            raise BadFile(
                f"With {columns} columns, the cases have more than {MAX_CELLS:,} cells, which is the limit. "
                "Leave out the columns that you do not need."
            )


def build(header: Header, rows: Iterable[Row], unit: str, options: ReadOptions) -> Cases:
    """The cases under the header. `unit` is what the file's rows are called: `Line` or `Row`."""
    if not options.has_header:
        header = Header(0, numbered_columns(len(header.cells)), 0, 0, is_first=True)
    named = {at: cell.strip() for at, cell in enumerate(header.cells) if cell.strip()}
    columns = list(named.values())
    check_columns(columns, f"{unit} {header.number or 1}", NO_HEADER)
    cases, size, unnamed = Cases(columns, [], []), 0, None
    for number, cells in _body(header, rows):
        row = [cells[at] if at < len(cells) else "" for at in named]
        if unnamed is None and filled(cells) > filled(row):
            unnamed = number
        if filled(row):
            cases.rows.append(row)
            cases.places.append(f"{unit} {number}")
            options.check_cases(len(cases.rows), len(columns))
            # A workbook stores a text once, however many cells hold it.
            check_size(size := size + sum(map(len, row)), options.max_bytes, "The cases' text")
    if not cases.rows:
        raise BadFile(f"There are no cases under the header, {list_names(columns)}. {NO_HEADER}")
    warn_if_header_is_a_case(cases, f"{unit} {header.number}", options)
    if len(columns) > 1 and len(cases.rows) > 2:
        _leave_out_margins(cases)
    if not header.is_first and not header.matches:
        cases.warnings.append(
            f"{unit} {header.number} was read as the columns' names, and everything above it was left out."
        )
    if unnamed is not None:
        cases.warnings.append(
            f"{unit} {unnamed} has a cell in a column with no name. That cell was left out."
        )
    return cases


def warn_if_header_is_a_case(cases: Cases, place: str, options: ReadOptions) -> None:
    """Warn if a name comes again among its cells, as a label does, or reads like a sentence or a number."""
    is_repeated = any(
        cell.strip() == name for row in cases.rows for cell, name in zip(row, cases.columns, strict=True)
    )
    signs = [is_repeated, any(map(_UNLIKE_A_NAME.fullmatch, cases.columns))]
    # Names that the study uses get the benefit of the doubt.
    if options.has_header and (all(signs) if options.matches(cases.columns) else any(signs)):
        cases.warnings.append(f"{place} was taken for the columns' names, but looks like a case. {NO_HEADER}")


def numbered_columns(count: int) -> list[str]:
    """The names of the columns of a table that has no header."""
    return [f"column{number}" for number in range(1, count + 1)]


def check_columns(names: Sequence[str], place: str, advice: str = "") -> None:
    if len(names) > MAX_COLUMNS:
        raise BadFile(f"{place} has more than {MAX_COLUMNS} columns, which is the limit.")
    seen: dict[str, str] = {}
    for name in names:
        if len(name) > MAX_NAME_LENGTH:
            raise BadFile(
                f"{place}: {quote(name)} is too long for a column's name; the limit is {MAX_NAME_LENGTH} "
                f"characters. {advice}".rstrip()
            )
        if (key := column_key(name)) in seen:
            raise BadFile(
                f"{place} names a column twice, as {quote(seen[key])} and {quote(name)}. "
                f"Rename one. {advice}".rstrip()
            )
        seen[key] = name


def list_names(names: Sequence[str]) -> str:
    return ", ".join(quote(name, 30) for name in names[:8]) + (" and more" if len(names) > 8 else "")


def _body(header: Header, rows: Iterable[Row]) -> Iterator[Row]:
    """Without ruled lines, or the header that joining two files repeats. In one column, they may be cases."""
    names = [cell.strip() for cell in header.cells]
    is_wide = filled(names) > 1
    for number, cells in rows:
        is_repeat = len(cells) == len(names) and all(
            cell.strip(" \ufeff") == name for cell, name in zip(cells, names, strict=True)
        )
        is_rule = all(_RULE.fullmatch(cell) for cell in cells if cell)
        if number > header.number and not (is_wide and (is_repeat or is_rule)):
            yield number, cells


def _leave_out_margins(cases: Cases) -> None:
    """A last row of totals, and a first row of units. Each has a gap where every other row has a cell."""
    for at, pattern, kind in ((-1, TOTALS, "totals"), (0, _UNITS, "units")):
        row, others = cases.rows[at], cases.rows[1:-1]
        gaps = [column for column, cell in enumerate(row) if not cell.strip()]
        text = "\n".join(cell.strip() for cell in row if cell.strip())
        if pattern.fullmatch(text) and any(all(other[gap].strip() for other in others) for gap in gaps):
            del cases.rows[at]
            cases.warnings.append(f"{cases.places.pop(at)} looks like a row of {kind}, and was left out.")
