"""A trace's fields as separately stored parts: gzipped JSON that a browser can read as it is."""

import gzip
from typing import Any, get_type_hints

import msgspec

from inference.errors import InferenceFailed, Unsupported
from inference.format.trace import Trace

FORMAT_VERSION = 1
PART_TYPES: dict[str, Any] = get_type_hints(Trace, include_extras=True)


def pack(value: object, kind: Any) -> bytes:
    """Gzipped JSON of a value, after checking that it reads back as `kind`, bounds included."""
    encoded = msgspec.json.encode(value)
    try:
        # NaN and infinity are encoded as null, which no list of numbers accepts.
        msgspec.json.decode(encoded, type=kind)
    except msgspec.ValidationError as error:
        raise InferenceFailed(f"The result is not valid, so it was not kept: {error}.") from error
    return gzip.compress(encoded, compresslevel=1, mtime=0)


def unpack(blob: bytes, kind: Any, version: int = FORMAT_VERSION) -> Any:
    check_version(version)
    return msgspec.json.decode(gzip.decompress(blob), type=kind)


def check_version(version: int) -> None:
    if version != FORMAT_VERSION:
        raise Unsupported(f"This was stored in format {version}; this release reads format {FORMAT_VERSION}.")
