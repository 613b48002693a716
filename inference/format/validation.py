"""Check a document against one of the published schemas in `schemas/`."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import msgspec

from inference.errors import InferenceFailed

SchemaName = Literal["trace-2.0.0", "activation-diff-1.0.0"]
Location = tuple[str | int, ...]


class InvalidDocument(InferenceFailed):
    code = "invalid_document"


def validate_trace(document: Any) -> None:
    validate(document, "trace-2.0.0")


def validate(document: Any, name: SchemaName) -> None:
    """Raise `InvalidDocument`, with the place and the cause, unless these plain values fit the schema."""
    # JSON has no NaN or infinity, so a document that holds one does not survive being written.
    for location in _non_finite(document):
        raise _invalid(name, location, "a number is not finite")
    for error in _validator(name).iter_errors(document):
        cause = error.message if len(error.message) <= 200 else f"...{error.message[-200:]}"
        raise _invalid(name, error.absolute_path, cause)


def encode_checked(value: object, kind: Any, place: str) -> bytes:
    """The JSON of a part of a trace file that is too large for `jsonschema` to check in good time.

    `kind` has the schema's bounds. NaN and infinity are encoded as null, which it does not take for a number.
    """
    encoded = msgspec.json.encode(value)
    try:
        msgspec.json.decode(encoded, type=kind)
    except msgspec.ValidationError as error:
        raise InvalidDocument(f"The document does not fit schema trace-2.0.0 in {place}: {error}.") from error
    return encoded


@cache
def load_schema(name: SchemaName) -> dict[str, Any]:
    return msgspec.json.decode((files("inference.format") / "schemas" / f"{name}.schema.json").read_bytes())


def unknown_fields(value: Any, definition: str | None = None) -> set[str]:
    """Names that the trace schema, or one definition in it, lacks. A list is judged by its first entry."""
    schema = load_schema("trace-2.0.0")
    return set(_unknown_fields(value, schema["$defs"][definition] if definition else schema, schema["$defs"]))


def _unknown_fields(value: Any, rule: dict[str, Any], definitions: dict[str, Any]) -> Iterator[str]:
    if "$ref" in rule:
        rule = definitions[rule["$ref"].rpartition("/")[2]]
    if isinstance(value, list) and value and "items" in rule:
        yield from _unknown_fields(value[0], rule["items"], definitions)
    elif isinstance(value, dict) and "properties" in rule:
        for name, field in value.items():
            if name in rule["properties"]:
                yield from _unknown_fields(field, rule["properties"][name], definitions)
            else:
                yield name


@cache
def _validator(name: SchemaName) -> Any:
    # It is slow to import, and most commands never need it.
    from jsonschema import Draft202012Validator

    return Draft202012Validator(load_schema(name))


def _non_finite(value: Any, location: Location = ()) -> Iterator[Location]:
    if isinstance(value, float) and not math.isfinite(value):
        yield location
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _non_finite(item, (*location, key))


def _invalid(name: SchemaName, location: Iterable[str | int], cause: str) -> InvalidDocument:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in location)
    return InvalidDocument(f"The document does not fit schema {name} at ${path}: {cause}.")
