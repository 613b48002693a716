"""How much one file may hold, and the error that refuses a file."""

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


def quote(text: str, length: int = 60) -> str:
    """A short, printable spelling of something that a file said."""
    return repr(text if len(text) <= length else f"{text[: length - 3]}...")
