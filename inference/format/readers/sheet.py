"""A table's header, rows and numbers, also in a file that went through a spreadsheet."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from inference.format.readers.limits import BadFile, quote

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
MAX_COLUMNS = 256
# The header is looked for in this many rows that are not blank, and this many bytes.
SAMPLE_ROWS, _SAMPLE_BYTES = 100, 2**20
_LEAST_FIT = 0.75
_GROUPED = re.compile(r"[0-9]{1,3}([,.' \xa0\u202f’])[0-9]{3}(?:\1[0-9]{3})*")
_UNKNOWN = ("", "na", "n/a", "nan", "null", "none", "-inf", "-infinity")

# A row's number in the file, and its cells.
Row = tuple[int, list[str]]
# How many of a row's cells are names that the reader is looking for.
CountNames = Callable[[list[str]], int]


@dataclass(frozen=True)
class Header:
    """`matches` counts its known names, and `row_count` the rows that fit under it, if most of them do."""

    number: int
    cells: list[str]
    matches: int
    row_count: int
    is_first: bool


@dataclass(frozen=True)
class Sheet:
    """`is_padded` says that the header has a space after each delimiter, as a typed one may."""

    text: bytes
    delimiter: str
    header: Header
    is_padded: bool

    def rows(self, **dialect: Any) -> Iterator[Row]:
        """Each row that is not blank, from the header on. `dialect` is for `csv.reader`."""
        return _rows(self.text, self.delimiter, self.header.number, strict=True, **dialect)


def find_sheets(text: bytes, count_names: CountNames) -> list[Sheet]:
    """The text split at the delimiter that gives the best header. Several, if they are equally good."""
    found = (_sheet_at(text, delimiter, count_names) for delimiter in DELIMITERS)
    sheets = [sheet for sheet in found if sheet]

    def rank(sheet: Sheet) -> tuple[int, ...]:
        header = sheet.header
        # Further down, a line with delimiters may be a sentence, above all if a space follows each.
        is_header = header.matches or header.is_first or (header.row_count and not sheet.is_padded)
        if not is_header or len(header.cells) == 1:
            # In a single column, only a tab can end a cell.
            return header.matches, 0, sheet.delimiter == "\t"
        return header.matches, 1 + header.row_count, not sheet.is_padded, len(header.cells)

    return [sheet for sheet in sheets if rank(sheet) == max(map(rank, sheets))]


def find_header(sample: Sequence[Row], count_names: CountNames) -> Header | None:
    """The first row with the most known names or, if none has one, the first as wide as the table."""
    if not sample:
        return None
    matches = [count_names(cells[: MAX_COLUMNS + 1]) for _, cells in sample]
    if max(matches):
        # A title may be one of the names, so among equals a row of several cells comes first.
        index = max(range(len(sample)), key=lambda at: (matches[at], filled(sample[at][1]) > 1, -at))
    else:
        extents = Counter(extent(cells) for _, cells in sample)
        usual = max(extents, key=lambda width: (extents[width], width))
        if len(sample) > 1 and sample[1][0] == sample[0][0] + 1 and filled(sample[0][1]) > 1:
            # Rows wider than the names right above them hold stray delimiters, and are no header.
            usual = min(usual, extent(sample[0][1]))
        pairs = pairwise([*(cells for _, cells in sample), []])
        index = next((at for at, pair in enumerate(pairs) if _may_be_header(*pair, usual)), 0)
    number, cells = sample[index]
    fits = [len(row) > 1 and extent(row) <= len(cells) for _, row in sample[index + 1 :]]
    row_count = sum(fits) if sum(fits) >= _LEAST_FIT * len(fits) else 0
    return Header(number, cells, matches[index], row_count, index == 0)


def filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def extent(cells: list[str]) -> int:
    """How many cells there are, up to the last that is not blank."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _sheet_at(text: bytes, delimiter: str, count_names: CountNames) -> Sheet | None:
    start, sample = text[:_SAMPLE_BYTES], list[Row]()
    # The rows count as far as they can be read with this delimiter.
    with suppress(BadFile):
        rows = islice(_rows(start, delimiter, skipinitialspace=True), SAMPLE_ROWS)
        sample += (row for row in rows if any(cell.strip(" \t,;") for cell in row[1]))
    with suppress(BadFile):
        if header := find_header(sample, count_names):
            _, cells = next(_rows(start, delimiter, header.number))
            is_padded = delimiter != "\t" and {cell[0] for cell in cells[1:] if cell} == {" "}
            return Sheet(text, delimiter, header, is_padded)
    return None


def _may_be_header(cells: list[str], below: list[str], usual: int) -> bool:
    """Not a title, a comment such as `# From May`, a fact such as `Exported: | 2 May`, or groups' names."""
    first = next((cell.strip() for cell in cells if cell.strip()), "")
    is_remark = first.endswith(":") or first.startswith(("# ", "sep="))
    # pandas leaves its index unnamed, so one gap is no sign.
    has_gaps = filled(below[: extent(cells)]) > filled(cells) + 1
    return extent(cells) >= usual and not has_gaps and not is_remark


def _rows(text: bytes, delimiter: str, first_line: int = 1, **dialect: Any) -> Iterator[Row]:
    # A sample may end inside a character.
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", errors="ignore", newline="")
    reader, line = csv.reader(islice(lines, first_line - 1, None), delimiter=delimiter, **dialect), first_line
    try:
        for cells in reader:
            if "".join(cells).strip(" \t\x1a"):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise BadFile(f"Line {line}: the CSV is broken ({error}). Look for a stray quote.") from error


def column_name(cell: str) -> str:
    """`Selected Token`, `selected-token` and `selectedToken` are all `selected_token`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell.strip().strip('"'))
    return "_".join(re.findall(r"[^\W_]+", words.lower())).replace("log_prob", "logprob")


def read_number(cell: str, place: str, lowest: float, highest: float) -> float | None:
    """No number in a trace reaches a thousand, so a comma is always the decimal mark."""
    try:
        if lowest <= (number := float(cell)) <= highest:
            return number
    except ValueError:
        pass
    text = cell.strip().replace(",", ".").replace("−", "-")
    if text.lower() in _UNKNOWN:
        return None
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        number = math.nan
    if not lowest <= number <= highest:
        raise BadFile(
            f"{place}: {quote(cell)} is not a number that this column can hold. "
            "A spreadsheet set to another language may have changed it; import the original file."
        )
    return number


def read_whole_number(cell: str, place: str, lowest: int = 0) -> int | None:
    text = cell.strip()
    if text.isascii() and text.isdigit() and len(text) < 16 and int(text) >= lowest:
        return int(text)
    if grouped := _GROUPED.fullmatch(text):
        if text[-4:] in (".000", ",000") and text.count(grouped[1]) == 1 and text[0] != "0":
            raise BadFile(
                f"{place}: {quote(cell)} may be {text[:-4]} or {text[:-4]}000. Save it without separators."
            )
        text = text.replace(grouped[1], "")
    number = read_number(text, place, lowest, 10**15)
    if number is not None and not number.is_integer():
        raise BadFile(f"{place}: {quote(cell)} is not a whole number.")
    return None if number is None else int(number)
