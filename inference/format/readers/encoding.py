"""From a file's bytes to UTF-8, however it was saved."""

import gzip
import io
import re
import zlib

import charset_normalizer

from inference.format.archive import ARCHIVE_START
from inference.format.readers.limits import ARCHIVE_EXPANSION, BadFile, check_size

_ENCODINGS = {
    "utf_8": "UTF-8",
    "utf_16": "UTF-16",
    "utf_16_le": "UTF-16 LE",
    "utf_16_be": "UTF-16 BE",
    "utf_32": "UTF-32",
    "cp1252": "Windows-1252",
}
# Tokens can look like noise in any encoding, but every format here starts in ASCII, so that is judged.
_SAMPLE_BYTES = 16
# Half of what UTF-16 scores when it is read one byte at a time.
_MOST_NOISE = 2.0
_FENCE = re.compile(rb"\s*+```\w*")
_OTHER_KINDS = {
    b"PK\x03\x04": "a ZIP file or a workbook. Unpack it, or save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "an Office document. Save the sheet as CSV UTF-8",
    b"\x89PNG": "a picture, not text",
    b"%PDF": "a PDF, not text",
    b"{\\rtf": "rich text. Save it as plain text",
    b"\x80\x04": "a Python pickle, which is never opened. Save it as JSON",
    b"\x80\x05": "a Python pickle, which is never opened. Save it as JSON",
}


def unfence(text: bytes) -> bytes:
    """Text pasted from a bug report may be in a Markdown code block. Its lines keep their numbers."""
    opening = _FENCE.match(text)
    return text[opening.end() :].rstrip().removesuffix(b"```") if opening else text


def unzip(data: bytes, limit: int) -> bytes:
    """What a gzip file holds, read no further than `limit`. Other files are returned as they are."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        file = gzip.GzipFile(fileobj=io.BytesIO(data))
        if file.peek(len(ARCHIVE_START)).startswith(ARCHIVE_START):
            limit *= ARCHIVE_EXPANSION
        content = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadFile(f"The gzip file is damaged or cut short: {error}.") from error
    check_size(len(content), limit, "Unpacked, the file")
    return content


def to_utf8(data: bytes) -> tuple[bytes, list[str]]:
    """The text without a byte-order mark, and any warning about how it was read."""
    for start, kind in _OTHER_KINDS.items():
        if data.startswith(start):
            raise BadFile(f"The file is {kind}.")
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=list(_ENCODINGS),
        steps=1,
        chunk_size=_SAMPLE_BYTES,
        threshold=_MOST_NOISE,
        preemptive_behaviour=False,
    )
    # Nearly any bytes decode as UTF-16, so it is the choice only where nothing else fits.
    match = min(
        matches, key=lambda m: (m.encoding != "utf_8", not m.bom, m.encoding != "cp1252"), default=None
    )
    if match is None:
        raise BadFile(
            "The file is damaged, or is not in UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8."
        )
    warning = (
        f"The file is not UTF-8, or is damaged, so it was read as {_ENCODINGS[match.encoding]}. "
        "If letters look wrong, save it as UTF-8 and import it again."
    )
    return str(match).encode(), [] if match.encoding == "utf_8" or match.bom else [warning]
