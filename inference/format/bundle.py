"""The bundle: a ZIP file of many archives and other files, written as a stream."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

ARCHIVE_SUFFIX = ".archive.json.gz"
INDEX_NAME = "index.jsonl"


@dataclass(frozen=True)
class Member:
    name: str
    modified: datetime
    chunks: Iterable[bytes]


class _Pipe(io.RawIOBase):
    """It cannot seek, so `zipfile` writes each size after the data and never goes back."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written += data
        return len(data)

    def drain(self) -> bytes:
        written, self._written = self._written, bytearray()
        return bytes(written)


def bundle_chunks(members: Iterable[Member]) -> Iterator[bytes]:
    pipe = _Pipe()
    with ZipFile(pipe, "w") as bundle:
        for member in members:
            entry = ZipInfo(member.name, member.modified.timetuple()[:6])
            # Though an archive is packed already: some unzippers cannot find the end of a stored stream.
            entry.compress_type = ZIP_DEFLATED
            with bundle.open(entry, "w") as file:
                for chunk in filter(None, member.chunks):
                    file.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()
