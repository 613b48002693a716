"""From a file's bytes to UTF-8, however it was saved."""

import gzip
import io
import re
import zlib

import chardet

from inference.format.archive import ARCHIVE_START
from inference.format.readers.limits import ARCHIVE_EXPANSION, BadFile, check_size

# The file's bytes or its byte-order mark prove these. The others are a guess, which gets a warning.
_CERTAIN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_GUESSED = {"utf-16-le": "UTF-16 LE", "utf-16-be": "UTF-16 BE", "cp1252": "Windows-1252"}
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
    found = chardet.detect(
        data, include_encodings=[*_CERTAIN, *_GUESSED], max_bytes=len(data) + 1, compat_names=False
    )
    # It names none for a text with many control characters, which tokens may be.
    encoding = found["encoding"] or "utf-8"
    try:
        decoded = data.decode(encoding)
        # A copy of a large file would stay in memory for as long as it is read.
        text = data if encoding in ("ascii", "utf-8") else decoded.encode()
    except UnicodeError as error:
        raise BadFile(
            "The file is damaged, or is not in UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8."
        ) from error
    if encoding in _CERTAIN:
        return text, []
    return text, [f"The file was read as {_GUESSED[encoding]}. If letters look wrong, save it as UTF-8."]
