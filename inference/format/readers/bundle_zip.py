"""Reading a bundle, also after it was unpacked and zipped again."""

import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from msgspec import Raw

from inference.format.archive import Saved
from inference.format.bundle import ARCHIVE_SUFFIX, INDEX_NAME
from inference.format.readers.encoding import unzip
from inference.format.readers.limits import (
    ARCHIVE_EXPANSION,
    MAX_TOKENS,
    MAX_TRACES,
    TOO_DEEP,
    BadFile,
    check_count,
    check_size,
    quote,
)
from inference.format.readers.records import decode, split_values
from inference.format.readers.search import Search

T = TypeVar("T")

_DIRECTORY_ENTRY = b"PK\x01\x02"
# Counted before `zipfile` makes an object of each.
_MAX_ENTRIES = 50_000
_MAX_LINES = 1_000_000
# A shorter record cannot pass the limits on JSON values.
_LONG_RECORD_BYTES = 2**16
_ADVICE = (
    "Whoever runs the site can import all of it with heatmap import. "
    f"Or unpack it, and zip its files again in smaller groups, each with {INDEX_NAME}."
)


def recognises(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04") and (ARCHIVE_SUFFIX.encode() in data or INDEX_NAME.encode() in data)


def read(data: bytes, limit: int) -> list[Saved]:
    """The archives alone."""
    bundle = Bundle.of(data, limit)
    if not (names := bundle.archive_names()):
        raise BadFile(f"The ZIP file holds no trace: none of its files ends in {ARCHIVE_SUFFIX}.")
    bundle.count(len(names), MAX_TRACES, "traces")
    return [bundle.archive(name) for name in names]


class Bundle:
    """`limit` bounds each file or line that is read whole. If `is_bounded`, their total has limits too."""

    def __init__(self, file: IO[bytes], limit: int, *, is_bounded: bool = True) -> None:
        with _unzipping():
            self._zip = ZipFile(file)
        self._limit, self._is_bounded = limit, is_bounded
        self._names = dict.fromkeys(self._zip.namelist())
        self._search, self._size, self._counts = Search(), 0, Counter[str]()

    @classmethod
    def of(cls, data: bytes, limit: int) -> "Bundle":
        check_count(data.count(_DIRECTORY_ENTRY), _MAX_ENTRIES, "files")
        return cls(io.BytesIO(data), limit)

    @property
    def bytes_read(self) -> int:
        """Unpacked."""
        return self._size

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def names(self, pattern: str) -> list[str]:
        """The paths of the files whose own names match, in whichever folder."""
        return [name for name in self._names if re.fullmatch(pattern, PurePosixPath(name).name)]

    def archive_names(self) -> list[str]:
        """macOS adds a `._` twin of each file that it zips."""
        return self.names(rf"(?s)(?!\._).*{re.escape(ARCHIVE_SUFFIX)}")

    def archive(self, name: str) -> Saved:
        search = self._search if self._is_bounded else Search()
        with self._opened(name) as file:
            packed = file.read(self._limit + 1)
            check_size(len(packed), self._limit, "Unpacked, the file")
        with _naming(name):
            text = unzip(packed, self._limit)
            found = list(islice(search.file(text), 2))
        if len(found) != 1 or not isinstance(saved := found[0], Saved):
            raise BadFile(f"{quote(name)} is not an archive.")
        self._spend(max(len(packed), len(text)))
        self.count(len(saved.trace.tokens), MAX_TOKENS, "tokens")
        return saved

    def record(self, name: str, kind: type[T]) -> T:
        """A JSON file."""
        with self._opened(name) as file:
            text = file.read(self._limit + 1)
            check_size(len(text), self._limit, "Unpacked, the file")
        self._spend(len(text))
        return _decode(text, kind, quote(name))

    def records(self, name: str, kind: type[T]) -> Iterator[T]:
        """A JSON Lines file, a line at a time."""
        for number, line in enumerate(self.lines(name), 1):
            if not line.isspace():
                yield _decode(line, kind, f"{quote(name)}, line {number}")

    def lines(self, name: str) -> Iterator[bytes]:
        with self._opened(name) as file:
            while line := file.readline(self._limit + 1):
                check_size(len(line), self._limit, "A line")
                self._spend(len(line))
                self.count(1, _MAX_LINES, "lines")
                yield line

    def count(self, more: int, limit: int, what: str) -> None:
        """Add to the bundle's total of `what`."""
        self._counts[what] += more
        if self._is_bounded and self._counts[what] > limit:
            with _advising():
                check_count(self._counts[what], limit, what)

    def _spend(self, size: int) -> None:
        self._size += size
        if self._is_bounded and self._size > self._limit * ARCHIVE_EXPANSION:
            with _advising():
                check_size(self._size, self._limit * ARCHIVE_EXPANSION, "Unpacked, the ZIP file")

    @contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        with _naming(name), _unzipping():
            if name not in self:
                raise BadFile("It is missing from the ZIP file.")
            # `zipfile` unpacks the other methods with no bound on their size.
            if self._zip.getinfo(name).compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise BadFile("It is packed by another method than Deflate. Zip it again with the usual one.")
            with self._zip.open(name) as file:
                yield file


def _decode(text: bytes, kind: type[T], place: str) -> T:
    if len(text) > _LONG_RECORD_BYTES:
        # For its limits on nesting and on the number of values.
        next(split_values(text, is_strict=True), None)
    try:
        return decode(Raw(text), kind, place, strict=True)
    except RecursionError as error:
        raise BadFile(f"{place}: {TOO_DEEP}") from error
    except UnicodeDecodeError as error:
        raise BadFile(f"{place}: it is not UTF-8.") from error


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    # `zipfile` raises the last three for an odd name or offset, a password and an unknown feature.
    except (BadZipFile, EOFError, zlib.error, ValueError, RuntimeError, NotImplementedError) as error:
        raise BadFile(
            f"The ZIP file is damaged, cut short or encrypted: {quote(str(error), 120)}."
        ) from error


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        raise BadFile(f"{quote(name)}: {error.message}", code=error.code) from error


@contextmanager
def _advising() -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        raise BadFile(f"{error.message} {_ADVICE}", code=error.code) from error
