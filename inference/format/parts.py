"""A trace's fields as separately stored parts: gzipped JSON that a browser can read as it is."""

import gzip
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_type_hints

import msgspec

from inference.errors import InferenceFailed, Unsupported
from inference.format.trace import Trace

FORMAT_VERSION = 1
PART_TYPES: dict[str, Any] = get_type_hints(Trace, include_extras=True)
CHUNK_BYTES = 2**17
# A longer list is checked so many items at a time, since each check makes a copy of what it checks.
CHECKED_ITEMS = 4096

# The JSON of one value, in pieces that are never all in memory.
Chunks = Iterable[bytes]


def pack(value: object, kind: Any) -> bytes:
    """Gzipped JSON of a value, after checking that it reads back as `kind`, bounds included."""
    if isinstance(value, list) and len(value) > CHECKED_ITEMS:
        batches = (value[start : start + CHECKED_ITEMS] for start in range(0, len(value), CHECKED_ITEMS))
        return pack_chunks(list_chunks([_checked_json(batch, kind)[1:-1]] for batch in batches))
    return gzip.compress(_checked_json(value, kind), compresslevel=1, mtime=0)


def _checked_json(value: object, kind: Any) -> bytes:
    encoded = msgspec.json.encode(value)
    try:
        # NaN and infinity are encoded as null, which no list of numbers accepts.
        msgspec.json.decode(encoded, type=kind)
    except msgspec.ValidationError as error:
        raise InferenceFailed(f"The result is not valid, so it was not kept: {error}.") from error
    return encoded


def unpack(blob: bytes, kind: Any, version: int = FORMAT_VERSION) -> Any:
    check_version(version)
    return msgspec.json.decode(gzip.decompress(blob), type=kind)


def unpacked_size(blob: bytes) -> int:
    """From the last four bytes, where gzip records it."""
    return int.from_bytes(blob[-4:], "little")


def unpacked_chunks(blob: bytes) -> Iterator[bytes]:
    """A packed value's JSON, a piece at a time."""
    with gzip.GzipFile(fileobj=io.BytesIO(blob)) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def encoded_chunks(value: object) -> Chunks:
    return [msgspec.json.encode(value)]


def object_chunks(members: Mapping[str, Chunks]) -> Iterator[bytes]:
    """A JSON object, from the JSON of each member."""
    yield b"{"
    for index, (name, chunks) in enumerate(members.items()):
        yield b"," * bool(index) + msgspec.json.encode(name) + b":"
        yield from chunks
    yield b"}"


def list_chunks(items: Iterable[Chunks]) -> Iterator[bytes]:
    yield b"["
    for index, chunks in enumerate(items):
        yield b"," * bool(index)
        yield from chunks
    yield b"]"


def items_chunks(items: Iterable[object]) -> Iterator[bytes]:
    """A JSON list of many small values, encoded a batch at a time."""
    remaining = iter(items)
    batches = iter(lambda: list(itertools.islice(remaining, 1024)), [])
    return list_chunks([msgspec.json.encode(batch)[1:-1]] for batch in batches)


def struct_chunks(value: msgspec.Struct, lists: Mapping[str, Iterable[object]]) -> Iterator[bytes]:
    """A struct as JSON, with the items of `lists` in the fields of those names."""
    members = {name: encoded_chunks(field) for name, field in msgspec.structs.asdict(value).items()}
    return object_chunks(members | {name: items_chunks(items) for name, items in lists.items()})


def pack_chunks(chunks: Chunks) -> bytes:
    """Gzipped JSON that was never in memory unpacked."""
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=1, mtime=0) as file:
        file.writelines(chunks)
    return packed.getvalue()


def check_version(version: int) -> None:
    if version != FORMAT_VERSION:
        raise Unsupported(f"This was stored in format {version}; this release reads format {FORMAT_VERSION}.")
