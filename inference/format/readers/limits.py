"""How much one file may hold, and the error that refuses a file."""

from typing import Any

import numpy as np

from inference.errors import InvalidInput

MAX_BYTES = 50 * 2**20
# Unpacked, an archive may be this many times the limit: the largest trace that a site makes must fit.
ARCHIVE_EXPANSION = 3
MAX_DEPTH = 64
# A few bytes can stand for a large object, so the size alone does not bound memory.
MAX_CONTAINERS = 4_000_000
MAX_VALUES = 16_000_000
MAX_RECORDS = 300_000
MAX_VISITS = 2_000_000
_MAX_SCANNED = 12 * MAX_BYTES
MAX_TOKENS = 250_000
MAX_TRACES = 1_000
# Exports repeat a token for each of its candidates.
MAX_TOKEN_LENGTH = 2_000
MAX_CANDIDATES = 1_000
MAX_NAME_LENGTH = 200

TOO_DEEP = f"The JSON is nested more than {MAX_DEPTH} levels deep, which is the limit."
_BRACKETS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class BadFile(InvalidInput):
    code = "invalid_file"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message, fields={"file": [message]}, code=code)


class OverBudget(BadFile):
    pass


class Budget:
    """Bounds the slow work on one file: searching wrappers, and reading odd values one at a time."""

    def __init__(self, values: int = MAX_VISITS) -> None:
        self._values, self._bytes = values, _MAX_SCANNED

    def spend(self, values: int, size: int = 0) -> None:
        """`size` is the bytes scanned: a wrapper's content is scanned once for each level."""
        self._values -= values
        self._bytes -= size
        if self._values < 0 or self._bytes < 0:
            raise OverBudget(
                f"The file has too many values to search through: the limits are {MAX_VISITS:,} values, and "
                f"{_MAX_SCANNED / 2**20:g} MB over all levels of nesting. Save the responses by themselves."
            )


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise BadFile(f"The file holds more than {limit:,} {what}, which is the limit.")


def check_size(size: int, limit: int, what: str = "The file") -> None:
    if size > limit:
        raise BadFile(f"{what} is over the limit of {limit / 2**20:g} MB.", code="payload_too_large")


def check_structure(text: bytes) -> None:
    """Hold JSON to the limits before any parser sees it.

    No parser at hand has limits of its own, and a streaming one takes too long over a file that is refused.
    """
    check_count(text.count(b","), MAX_VALUES, "JSON values")
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_BRACKETS, _NOT_STRUCTURE)
    depth = containers = quotes = 0
    for start in range(0, len(marks), 2**20):
        block: Any = np.frombuffer(marks[start : start + 2**20], dtype=np.int8)
        is_quote = block == ord('"')
        changes = block[~is_quote & ((quotes + is_quote.cumsum()) % 2 == 0)]
        if depth + changes.cumsum().max(initial=0) > MAX_DEPTH:
            raise BadFile(TOO_DEEP)
        depth, quotes = depth + changes.sum(), quotes + is_quote.sum()
        containers += (changes == 1).sum()
        check_count(containers, MAX_CONTAINERS, "JSON lists and objects")


def quote(text: str, length: int = 60) -> str:
    """A short, printable spelling of something that a file said."""
    return repr(text if len(text) <= length else f"{text[: length - 3]}...")
