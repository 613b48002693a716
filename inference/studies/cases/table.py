"""A table of cases, and how it is found among the rows of a sheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from inference.format.readers.limits import MAX_NAME_LENGTH, BadFile, check_size, quote

MAX_CASES = 20_000
MAX_BYTES = 20 * 2**20
MAX_COLUMNS = 256
# How many rows that are not blank are looked at to find the header.
SAMPLE_ROWS = 100

_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff\u200b]+")
_RULE = re.compile(r"[\s:]*[-=]{3,}[\s:]*")
_TOTALS = re.compile(r"(?i)(?:(?:grand )?totale?s?|sum|summe|gesamt|合計|合计):?(?:\n[-\d.,% ]+)*")
_UNITS = re.compile(r"(?:(?:-|%|\([^)\n]{1,12}\)|\[[^]\n]{1,12}\])(?:\n|\Z))+")

# A row's number in the file, and its cells.
Row = tuple[int, list[str]]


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
class Expectations:
    """What the caller knows before reading: the keys of the columns that it needs, and its limits."""

    wanted: frozenset[str] = frozenset()
    max_cases: int = MAX_CASES
    max_bytes: int = MAX_BYTES

    def matches(self, names: Iterable[str]) -> int:
        return len(self.wanted.intersection(column_key(name[: 2 * MAX_NAME_LENGTH]) for name in names))

    def check_cases(self, count: int) -> None:
        if count > self.max_cases:
            raise BadFile(f"There are more than {self.max_cases:,} cases, which is the limit.")


@dataclass(frozen=True)
class Header:
    """`matches` counts its wanted columns. `fit` is the share of the rows below that have its shape."""

    number: int
    cells: list[str]
    matches: int
    fit: float
    is_first: bool

    @property
    def width(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def find_header(sample: Sequence[Row], expected: Expectations) -> Header | None:
    """The first row with the most wanted columns or, if none has one, the first as wide as the table."""
    if not sample:
        return None
    matches = [expected.matches(cells[: MAX_COLUMNS + 1]) for _, cells in sample]
    if max(matches):
        # A title may be one of the names, so among equals a row of several cells comes first.
        index = max(range(len(sample)), key=lambda at: (matches[at], _filled(sample[at][1]) > 1, -at))
    else:
        extents = Counter(_extent(cells) for _, cells in sample)
        usual = max(extents, key=lambda extent: (extents[extent], extent))
        if len(sample) > 1 and sample[1][0] == sample[0][0] + 1 and _filled(sample[0][1]) > 1:
            # Rows wider than the names right above them hold stray delimiters, and are no header.
            usual = min(usual, _extent(sample[0][1]))
        pairs = pairwise([*(cells for _, cells in sample), []])
        index = next((at for at, pair in enumerate(pairs) if _may_be_header(*pair, usual)), 0)
    number, cells = sample[index]
    below = [_extent(cells) <= len(row) and _extent(row) <= len(cells) for _, row in sample[index + 1 :]]
    return Header(number, cells, matches[index], sum(below) / len(below) if below else 0, index == 0)


def build(header: Header, rows: Iterable[Row], unit: str, expected: Expectations) -> Cases:
    """The cases under the header. `unit` is what the file's rows are called: `Line` or `Row`."""
    named = {at: cell.strip() for at, cell in enumerate(header.cells) if cell.strip()}
    columns = list(named.values())
    check_columns(columns, f"{unit} {header.number}")
    cases, size, unnamed = Cases(columns, [], []), 0, None
    for number, cells in _body(header, rows):
        row = [cells[at] if at < len(cells) else "" for at in named]
        if unnamed is None and _filled(cells) > _filled(row):
            unnamed = number
        if _filled(row):
            cases.rows.append(row)
            cases.places.append(f"{unit} {number}")
            expected.check_cases(len(cases.rows))
            # A workbook stores a text once, however many cells hold it.
            check_size(size := size + sum(map(len, row)), expected.max_bytes, "The cases' text")
    if not cases.rows:
        raise BadFile(
            f"There are no cases under the header, {list_names(columns)}. "
            "The first row must name the columns, with a case on each row below."
        )
    if header.width > 1 and len(cases.rows) > 2:
        _leave_out_margins(cases)
    if not header.is_first and not header.matches:
        cases.warnings.append(f"{unit} {header.number} was taken for the header, and what is above left out.")
    if unnamed is not None:
        cases.warnings.append(f"{unit} {unnamed} has a cell in a column with no name, which was left out.")
    return cases


def check_columns(names: Sequence[str], place: str) -> None:
    if len(names) > MAX_COLUMNS:
        raise BadFile(f"{place} has more than {MAX_COLUMNS} columns, which is the limit.")
    seen: dict[str, str] = {}
    for name in names:
        if len(name) > MAX_NAME_LENGTH:
            raise BadFile(
                f"{place}: {quote(name)} is too long for a column's name; the limit is {MAX_NAME_LENGTH} "
                "characters. The first row must name the columns."
            )
        if (key := column_key(name)) in seen:
            raise BadFile(
                f"{place} names a column twice, as {quote(seen[key])} and {quote(name)}. Rename one."
            )
        seen[key] = name


def list_names(names: Sequence[str]) -> str:
    return ", ".join(quote(name, 30) for name in names[:8]) + (" and more" if len(names) > 8 else "")


def _body(header: Header, rows: Iterable[Row]) -> Iterator[Row]:
    """Without ruled lines, or the header that joining two files repeats. In one column, they may be cases."""
    names = [cell.strip() for cell in header.cells]
    for number, cells in rows:
        is_repeat = len(cells) == len(names) and all(
            cell.strip(" \ufeff") == name for cell, name in zip(cells, names, strict=True)
        )
        is_rule = all(_RULE.fullmatch(cell) for cell in cells if cell)
        if number > header.number and not (header.width > 1 and (is_repeat or is_rule)):
            yield number, cells


def _leave_out_margins(cases: Cases) -> None:
    """A last row of totals, and a first row of units. Each has a gap where every other row has a cell."""
    for at, pattern, kind in ((-1, _TOTALS, "totals"), (0, _UNITS, "units")):
        row, others = cases.rows[at], cases.rows[1:-1]
        gaps = [column for column, cell in enumerate(row) if not cell.strip()]
        text = "\n".join(cell.strip() for cell in row if cell.strip())
        if pattern.fullmatch(text) and any(all(other[gap].strip() for other in others) for gap in gaps):
            del cases.rows[at]
            cases.warnings.append(f"{cases.places.pop(at)} looks like a row of {kind}, and was left out.")


def _may_be_header(cells: list[str], below: list[str], usual: int) -> bool:
    """Not a title, a comment such as `# From May`, a fact such as `Exported: | 2 May`, or groups' names."""
    first = next((cell.strip() for cell in cells if cell.strip()), "")
    is_remark = first.endswith(":") or first.startswith(("# ", "sep="))
    # pandas leaves its index unnamed, so one gap is no sign.
    has_gaps = _filled(below[: _extent(cells)]) > _filled(cells) + 1
    return _extent(cells) >= usual and not has_gaps and not is_remark


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _extent(cells: list[str]) -> int:
    """How many cells there are, up to the last that is not blank."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
