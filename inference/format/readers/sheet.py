"""Rows and numbers from a CSV file, also one that went through a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from inference.format.readers.limits import BadFile, quote

_DELIMITERS = ",;\t|"
_LINE = re.compile(rb"([^\r\n]*)(\r{0,2}\n|\r|\Z)")
_LINES_ABOVE_HEADER = 50
# A token may be an unquoted carriage return. `csv` is shown this instead, which no decoded text can hold.
_HIDDEN_CR = "\ud800"
_GROUPED = re.compile(r"[0-9]{1,3}([,.' \xa0\u202f’])[0-9]{3}(?:\1[0-9]{3})*")
_UNKNOWN = ("", "na", "n/a", "nan", "null", "none", "-inf", "-infinity")


@dataclass(frozen=True)
class Sheet:
    """`columns` are in lower case with underscores. The rows begin at byte `start`, after line `line`.

    `is_padded` says that spaces after a delimiter are not data, and `has_quotes` that quotes are not.
    """

    text: bytes
    columns: list[str]
    delimiter: str
    line_end: bytes
    start: int
    line: int
    is_padded: bool = False
    has_quotes: bool = True

    @classmethod
    def whole(cls, text: bytes, delimiter: str) -> "Sheet":
        """Every line, for a reader that does not know the columns' names."""
        return cls(text, [""], delimiter, next(_LINE.finditer(text))[2], 0, 0)

    @classmethod
    def find(cls, text: bytes, names: set[str]) -> "Sheet | None":
        """The table under the first line that has three of these column names, if there is one."""
        for line, found in enumerate(islice(_LINE.finditer(text), _LINES_ABOVE_HEADER), start=1):
            for delimiter in _DELIMITERS:
                columns = [
                    column_name(cell) for cell in found[1][:10_000].decode(errors="ignore").split(delimiter)
                ]
                if len(names.intersection(columns)) >= 3:
                    return cls(text, columns, delimiter, found[2], found.end(), line)
        return None

    def rows(self, text_columns: tuple[str, ...]) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line. In `text_columns`, a carriage return may be data."""
        file = io.BytesIO(self.text)
        file.seek(self.start)
        lines: Iterator[str] = io.TextIOWrapper(
            file, "utf-8", newline="\r" if self.line_end == b"\r" else "\n"
        )
        if self.line_end != b"\r":
            ends_in_text = self.columns[-1] in text_columns
            line_end = re.escape(self.line_end.decode()) if ends_in_text else r"\r{0,2}\n"
            inner_cr = re.compile(rf"(?!{line_end})\r")
            lines = (inner_cr.sub(_HIDDEN_CR, line) if "\r" in line else line for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.is_padded,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            strict=True,
        )
        line = self.line + 1
        try:
            for cells in reader:
                if cells and (joined := "".join(cells).strip(" \t\x1a")):
                    yield (
                        line,
                        [c.replace(_HIDDEN_CR, "\r") for c in cells] if _HIDDEN_CR in joined else cells,
                    )
                line = self.line + reader.line_num + 1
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
