"""The archives in a bundle, also after it was unpacked and zipped again. Its other files are passed over."""

import io
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from inference.format.archive import Saved
from inference.format.bundle import ARCHIVE_SUFFIX, INDEX_NAME
from inference.format.readers.encoding import unzip
from inference.format.readers.limits import (
    ARCHIVE_EXPANSION,
    MAX_TOKENS,
    MAX_TRACES,
    BadFile,
    check_count,
    check_size,
    quote,
)
from inference.format.readers.search import Search

_DIRECTORY_ENTRY = b"PK\x01\x02"
# Counted before `zipfile` makes an object of each.
_MAX_ENTRIES = 50_000
_ADVICE = "Unpack the ZIP file, and import its archives in smaller groups."


def recognises(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04") and (
        ARCHIVE_SUFFIX.encode() in data or INDEX_NAME.encode() in data[:100]
    )


def read(data: bytes, limit: int) -> list[Saved]:
    check_count(data.count(_DIRECTORY_ENTRY), _MAX_ENTRIES, "files")
    try:
        with ZipFile(io.BytesIO(data)) as bundle:
            traces = list(_archives(bundle, limit))
    # `zipfile` raises the last three for an odd name or offset, a password and an unknown feature.
    except (BadZipFile, EOFError, zlib.error, ValueError, RuntimeError, NotImplementedError) as error:
        raise BadFile(
            f"The ZIP file is damaged, cut short or encrypted: {quote(str(error), 120)}."
        ) from error
    if not traces:
        raise BadFile(f"The ZIP file holds no trace: none of its files ends in {ARCHIVE_SUFFIX}.")
    return traces


def _archives(bundle: ZipFile, limit: int) -> Iterator[Saved]:
    entries = [entry for entry in bundle.infolist() if _is_archive(entry)]
    search, size, tokens = Search(), 0, 0
    for count, entry in enumerate(entries, 1):
        try:
            packed = _content(bundle, entry, limit)
            text = unzip(packed, limit)
            found = list(islice(search.file(text), 2))
        except BadFile as error:
            raise BadFile(f"{quote(entry.filename)}: {error.message}", code=error.code) from error
        if len(found) != 1 or not isinstance(saved := found[0], Saved):
            raise BadFile(f"{quote(entry.filename)} is not an archive.")
        size, tokens = size + max(len(packed), len(text)), tokens + len(saved.trace.tokens)
        try:
            check_size(size, limit * ARCHIVE_EXPANSION, "Unpacked, the file")
            check_count(tokens, MAX_TOKENS, "tokens")
            check_count(count, MAX_TRACES, "traces")
        except BadFile as error:
            raise BadFile(f"{error.message} {_ADVICE}", code=error.code) from error
        yield saved


def _is_archive(entry: ZipInfo) -> bool:
    """macOS adds a `._` twin of each file that it zips."""
    name = PurePosixPath(entry.filename).name
    return name.endswith(ARCHIVE_SUFFIX) and not name.startswith("._")


def _content(bundle: ZipFile, entry: ZipInfo, limit: int) -> bytes:
    # `zipfile` unpacks the other methods with no bound on their size.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadFile("It is packed by another method than Deflate. Zip it again with the usual one.")
    with bundle.open(entry) as file:
        content = file.read(limit + 1)
    check_size(len(content), limit, "Unpacked, the file")
    return content
