"""Cut text into JSON values: one or several, JSON Lines, or the events of a stream.

A value stays as text until a reader asks for the fields it knows, so the rest costs no memory.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from inference.format.readers import limits
from inference.format.readers.encoding import to_utf8, unfence
from inference.format.readers.limits import BadFile, check_count, check_size, check_structure, quote

T = TypeVar("T")

WHOLE_FILE = "The file"

_HTTP_HEADERS = re.compile(rb"(?:HTTP/[0-9.]+ [0-9]{3}.*\n(?:[\w-]+:.*\n){0,200}\r?\n){1,9}")
_STREAM_START = re.compile(rb"\s*+(?:data|event|id|retry|):")
_JSON_START = re.compile(rb'\s*+(?:[{\[]|"[{\[]\W*\\"|"(?:data|event):)')
_ONE_OF_LINES = re.compile(rb'\{"[^\n]*+\s*+(?=\{"|\Z)')
_STREAM_LINE = re.compile(rb"(data:[ \t]*+)?([^\r\n]*)")
# Joining files leaves byte-order marks in the middle.
_BETWEEN_VALUES = re.compile(rb"(?:[\s,\x1a\x1e]++|\xef\xbb\xbf)*+")
_BETWEEN_EVENTS = re.compile(rb"(?:\s++|\xef\xbb\xbf|(?:event|id|retry|):[^\r\n]*+|data: *+(?![^\r\n]))*+")
# Python writes these two, and JSON has neither: numbers that are not finite, and half a surrogate pair.
_UP_TO_NON_FINITE = re.compile(
    rb'((?:[^"IN-]++|"(?:[^"\\\n]++|\\.)*+"|(?!-?Infinity|NaN)[IN-])*+)(?:-?Infinity|NaN)'
)
_ESCAPE = re.compile(rb"(\\ud[89ab]..\\ud[c-f]..|\\\\)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
# It only finds where a value ends or breaks, so it keeps nothing of objects and numbers.
_LOCATOR = json.JSONDecoder(object_pairs_hook=len, parse_float=len, parse_int=len)
_FIRST_WINDOW = 4096
# A window that ends in the middle of a word or an escape seems broken this far before its end.
_LONGEST_WORD = 12
_UNFINISHED = re.compile(rb"[\w.+\\-]{1,12}\s*")


@dataclass(frozen=True, slots=True)
class Record:
    """One JSON object."""

    json: Raw
    fields: dict[str, Raw]
    place: str = "The response"

    def decode(self, kind: type[T]) -> T:
        return decode(self.json, kind, self.place)

    def holds(self, name: str, opening: bytes) -> bool:
        """Whether the field's JSON starts with these characters, such as `{`, `[` or `"`."""
        return name in self.fields and starts(self.fields[name], opening)


@dataclass(frozen=True, slots=True)
class Value:
    """One value at the top level of a text. `stream` numbers the event stream that it came in, if it did."""

    json: Raw
    place: str
    stream: int | None = None


@dataclass(frozen=True)
class Skip:
    """Why a part of a file gave no trace. `excerpt` may hold a secret, so only a refusal shows it."""

    reason: str
    excerpt: str = ""


def starts(json: Raw, opening: bytes) -> bool:
    return memoryview(json)[: len(opening)] == opening


def decode(json: Raw, kind: type[T], place: str, *, strict: bool = False) -> T:
    """Unless `strict`, 7.0 and "7" pass for 7: other tools and languages write numbers so."""
    try:
        return msgspec.json.decode(json, type=kind, strict=strict)
    except msgspec.DecodeError as error:
        raise BadFile(f"{place}: {str(error)[:400]}.") from error


def read_json(data: bytes, max_bytes: int = limits.MAX_BYTES) -> Any:
    """The one value in a file that someone wrote by hand, however it was saved."""
    check_size(len(data), max_bytes)
    match list(islice(split_values(unfence(to_utf8(data)[0]), is_strict=True), 2)):
        case [Value() as only]:
            return decode(only.json, object, only.place)
        case [Skip() as broken, *_] | [_, Skip() as broken]:
            raise BadFile(broken.reason + broken.excerpt)
        case [_, Value() as second]:
            raise BadFile(f"{second.place}: the file must hold one JSON value, and a second starts here.")
    raise BadFile("The file is empty.")


def is_json(text: bytes) -> bool:
    return any(start.match(text) for start in (_JSON_START, _STREAM_START, _HTTP_HEADERS))


def split_values(text: bytes, *, is_strict: bool = False) -> Iterator[Value | Skip]:
    """A broken line of JSON Lines, or of a stream, leaves the other lines readable.

    Python's NaN and Infinity are read as null, unless `is_strict`.
    """
    if headers := _HTTP_HEADERS.match(text):
        text = b"\n" * headers[0].count(b"\n") + text[headers.end() :]
    check_structure(text)
    text = text if is_strict else _to_strict_json(text)
    values = _events(text) if _STREAM_START.match(text) else _documents(text)
    for count, value in enumerate(values, start=1):
        check_count(count, limits.MAX_RECORDS, "JSON objects")
        yield value


class _Broken(Exception):
    def __init__(self, offset: int, cause: str) -> None:
        self.offset, self.cause = offset, cause

    def describe(self, text: bytes, start: int, line: int) -> Skip:
        """`line` is the number of the line that holds `start`."""
        offset, line_start = self.offset, text.rfind(b"\n", 0, self.offset) + 1
        line += text.count(b"\n", start, offset)
        column = len(text[line_start:offset].decode(errors="ignore")) + 1
        near = text[max(line_start, offset - 20) : offset + 20].decode(errors="ignore").strip()
        reason = f"Line {line}, column {column}: the JSON is broken ({self.cause})."
        return Skip(reason, f" It is near {quote(near)}." if near else "")


def _documents(text: bytes) -> Iterator[Value | Skip]:
    start, line = 0, 1
    while (found := _skip(_BETWEEN_VALUES, text, start)) < len(text):
        line += text.count(b"\n", start, found)
        own_line = _ONE_OF_LINES.match(text, found) if found == 0 or text[found - 1] == ord("\n") else None
        try:
            json, start = _next_value(text, found, own_line.end() if own_line else len(text), len(text))
        except _Broken as broken:
            start = own_line.end() if own_line else len(text)
            broken.offset = min(broken.offset, found + len(text[found:start].rstrip()))
            skip = broken.describe(text, found, line)
            yield (
                skip if own_line or line == 1 else Skip(f"{skip.reason} Reading stopped there.", skip.excerpt)
            )
        else:
            is_only = line == 1 and _skip(_BETWEEN_VALUES, text, start) == len(text)
            yield Value(json, WHOLE_FILE if is_only else f"Line {line}")
        line += text.count(b"\n", found, start)


def _events(text: bytes) -> Iterator[Value | Skip]:
    start, line, stream = 0, 1, 0
    while (found := _skip(_BETWEEN_EVENTS, text, start)) < len(text):
        line += text.count(b"\n", start, found)
        event: Any = _STREAM_LINE.match(text, found)
        start = event.end()
        if not event[1]:
            shown = quote(event[2][:60].decode(errors="ignore"))
            yield Skip(f"Line {line}: a line of a stream starts with data: or event:.", f" This is {shown}.")
        elif event[2].strip() == b"[DONE]":
            stream += 1
            check_count(stream, limits.MAX_RECORDS, "streams")
        else:
            try:
                json, stop = _next_value(text, event.start(2), start, start)
                if stop < start:
                    raise _Broken(stop, "trailing characters")
                yield Value(json, f"Line {line}", stream)
            except _Broken as broken:
                yield broken.describe(text, found, line)


def _skip(filler: re.Pattern[bytes], text: bytes, start: int) -> int:
    found = filler.match(text, start)
    return found.end() if found else start


def _next_value(text: bytes, start: int, likely_end: int, end: int) -> tuple[Raw, int]:
    """The JSON value at `start`, and where the next one may begin."""
    try:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(memoryview(text)[start:likely_end], type=Raw), likely_end
        end = _end_of_value(text, start, end)
        return msgspec.json.decode(memoryview(text)[start:end], type=Raw), end
    except RecursionError as error:
        # An unclosed string on an earlier line hid this nesting from the first check.
        raise BadFile(limits.TOO_DEEP) from error
    except msgspec.DecodeError as error:
        raise _Broken(start, "this value holds NaN, Infinity or half of a surrogate pair") from error


def _end_of_value(text: bytes, start: int, end: int, size: int = _FIRST_WINDOW) -> int:
    """It looks at a growing window, so that many short values do not each cost as much as the file."""
    stop = min(start + size, end)
    # The locator does hold a list's items in memory.
    if text.count(b",", start, stop) > limits.MAX_CONTAINERS:
        raise _Broken(start, "this value is damaged or cut short, and too large to say where")
    # In Latin-1, a character's index is its byte's. The line break ends a string that is left open.
    window = text[start:stop].decode("latin-1") + "\n"
    try:
        return start + _LOCATOR.raw_decode(window)[1]
    except json.JSONDecodeError as error:
        offset, cause = start + error.pos, error.msg.removesuffix(" at")
    if stop < end and offset > stop - _LONGEST_WORD:
        return _end_of_value(text, start, end, size * 8)
    if offset >= start + len(window.rstrip()) or _UNFINISHED.fullmatch(text, offset, end):
        raise _Broken(end, "it stops in the middle, so the file was cut short")
    raise _Broken(offset, cause[0].lower() + cause[1:])


def _to_strict_json(text: bytes) -> bytes:
    if b"Infinity" in text or b"NaN" in text:
        kept, start = bytearray(), 0
        while found := _UP_TO_NON_FINITE.match(text, start):
            kept += found[1] + b"null"
            start = found.end()
        text = bytes(kept) + text[start:]
    if b"\\ud" in text or b"\\uD" in text:
        text = _ESCAPE.sub(lambda match: match[1] or rb"\ufffd", text)
    return text
