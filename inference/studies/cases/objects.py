"""Cases from JSON or JSON Lines: a list of objects, or any of the shapes that data frames are saved in."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from inference.format.readers.limits import BadFile, check_size, quote
from inference.format.readers.records import WHOLE_FILE, Skip, Value, decode, split_values, starts
from inference.studies.cases.table import (
    Cases,
    ReadOptions,
    check_columns,
    column_key,
    list_names,
    numbered_columns,
    warn_if_header_is_a_case,
)

_COMMENTS = re.compile(rb"\s*+(?:(?://|#)[^\r\n]*+\s*+)*+")
# A title such as `[Draft] Cases` is not the start of JSON.
_START = re.compile(_COMMENTS.pattern + rb"""(?:\{\s*+["'}]|\[\s*+["'\[\]{])""")
_PYTHON = re.compile(rb"[\s\[{]*+'")
# The column of a plain list of texts.
_ONLY_COLUMN = "text"

# Where a case was found, and its fields.
Found = tuple[str, dict[str, Raw]]


def recognises(text: bytes) -> bool:
    return _START.match(text) is not None


def read(text: bytes, options: ReadOptions) -> Cases:
    # Comments above the JSON go, and its lines keep their numbers.
    text = _COMMENTS.sub(lambda comments: b"\n" * comments[0].count(b"\n"), text, count=1)
    if _PYTHON.match(text):
        raise BadFile("The file is printed Python. Save it with json.dump instead.")
    values: list[Value] = []
    for value in split_values(text):
        if isinstance(value, Skip):
            raise BadFile(value.reason + value.excerpt)
        values.append(value)
        options.check_cases(len(values))
    if len(values) == 1:
        cases = _table(_document(values[0].json, options), options)
    else:
        cases = _table(_items([(value.place, value.json) for value in values], options.has_header), options)
    if re.match(rb"\s*+\[" if values[1:] else rb"\s*+\[\s*+\[", text):
        warn_if_header_is_a_case(cases, "The first list", options)
    return cases


def from_records(records: Sequence[Mapping[str, Any]], options: ReadOptions) -> Cases:
    options.check_cases(len(records))
    try:
        json = msgspec.json.encode(records)
    except (TypeError, ValueError) as error:
        raise BadFile(f"The cases hold something that is not text or a number: {error}.") from error
    check_size(len(json), options.max_bytes, "The cases' text")
    return _table(_listed(Raw(json), options), options)


def _document(json: Raw, options: ReadOptions) -> Iterator[Found]:
    if starts(json, b"["):
        return _listed(json, options)
    fields = decode(json, dict[str, Raw], WHOLE_FILE)
    if fields.keys() >= {"columns", "data"} and starts(fields["data"], b"["):
        rows = _elements(fields["data"], options)
        return _items([("The columns", fields["columns"]), *_numbered(rows)])
    tables = [name for name, value in fields.items() if re.match(rb"\[\s*\{", value)]
    if tables and not options.matches(fields):
        if len(tables) > 1 and "cases" not in tables:
            raise BadFile(f"The cases could be under any of {list_names(tables)}. Save one list by itself.")
        return _listed(fields["cases" if "cases" in tables else tables[0]], options)
    if fields and any(all(starts(value, kind) for value in fields.values()) for kind in (b"[", b"{")):
        return _by_column(fields, options)
    return iter([("Case 1", fields)])


def _listed(json: Raw, options: ReadOptions) -> Iterator[Found]:
    return _items(_numbered(_elements(json, options)), options.has_header)


def _items(items: Sequence[tuple[str, Raw]], has_header: bool = True) -> Iterator[Found]:
    """Objects, or texts, or lists of cells of which the first may name the columns."""
    if items and starts(items[0][1], b"["):
        names = [_text(name) for name in decode(items[0][1], list[Raw], items[0][0])]
        names = names if has_header else numbered_columns(len(names))
        check_columns(names, "The first list")
        for place, json in items[has_header:]:
            cells = decode(json, list[Raw], place)
            if len(cells) != len(names):
                raise BadFile(
                    f"{place} has {len(cells)} cells, but the first list names {len(names)} columns."
                )
            yield place, dict(zip(names, cells, strict=True))
    elif all(starts(json, b'"') for _, json in items):
        yield from ((place, {_ONLY_COLUMN: json}) for place, json in items)
    else:
        for place, json in items:
            if not starts(json, b"{"):
                raise BadFile(
                    f'{place} is {quote(_text(json))}, but a case is an object like {{"text": "…"}}.'
                )
            yield place, decode(json, dict[str, Raw], place)


def _by_column(fields: dict[str, Raw], options: ReadOptions) -> Iterator[Found]:
    """`{"text": [...]}`, pandas' `{"text": {"0": ...}}`, or cases under their ids."""
    if starts(next(iter(fields.values())), b"["):
        columns = {name: _elements(json, options) for name, json in fields.items()}
        if len({len(cells) for cells in columns.values()}) > 1:
            raise BadFile(f"The lists under {list_names(list(columns))} are not equally long.")
        for number, row in enumerate(zip(*columns.values(), strict=True), start=1):
            yield f"Case {number}", dict(zip(columns, row, strict=True))
        return
    inner = {name: decode(json, dict[str, Raw], WHOLE_FILE) for name, json in fields.items()}
    keys = list(dict.fromkeys(key for cells in inner.values() for key in cells))
    if options.matches(inner) or all(key.isdigit() for key in keys):
        check_columns(list(inner), WHOLE_FILE)
        for key in keys:
            yield f"Case {quote(key)}", {name: cells[key] for name, cells in inner.items() if key in cells}
    else:
        yield from ((f"Case {quote(name)}", cells) for name, cells in inner.items())


def _table(found: Iterable[Found], options: ReadOptions) -> Cases:
    """A field that a case lacks is an empty cell, as it is in a sheet."""
    names: dict[str, str] = {}
    shapes: dict[tuple[str, ...], list[str]] = {}
    places, records = [], []
    for place, fields in found:
        if (shape := tuple(fields)) not in shapes:
            check_columns(shape, place)
            shapes[shape] = [column_key(name) for name in shape]
            for key, name in zip(shapes[shape], shape, strict=True):
                names.setdefault(key, name)
            check_columns(list(names.values()), f"With {place.lower()}, the table")
        record = dict(zip(shapes[shape], map(_text, fields.values()), strict=True))
        if any(cell.strip() for key, cell in record.items() if key):
            places.append(place)
            records.append(record)
            options.check_cases(len(records), len(names))
    if not records:
        raise BadFile("There are no cases.")
    names.pop("", None)
    rows = [[record.get(key, "") for key in names] for record in records]
    return Cases([name.strip() for name in names.values()], rows, places)


def _elements(json: Raw, options: ReadOptions) -> list[Raw]:
    elements = decode(json, list[Raw], WHOLE_FILE)
    # One of them may name the columns.
    options.check_cases(len(elements) - 1)
    return elements


def _numbered(elements: Iterable[Raw]) -> list[tuple[str, Raw]]:
    return [(f"Case {number}", json) for number, json in enumerate(elements, start=1)]


def _text(json: Raw) -> str:
    """A number keeps its spelling, so that `1.50` and a long id come through as they were written."""
    if starts(json, b'"'):
        return decode(json, str, "A text")
    return "" if starts(json, b"null") else msgspec.json.format(json, indent=0).decode()
