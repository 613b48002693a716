"""Input validation: the rules that a field can have, and reading declared fields from JSON or a query string.

A field is declared once, with a rule. The rule checks a JSON value, reads the same value from a query
string, and gives its JSON Schema for OpenAPI. Values are checked and never coerced.
"""

import dataclasses
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlencode

from inference.errors import InvalidInput

MAX_INDEX = 2**31 - 1

Data = Mapping[str, Any]
Schema = dict[str, Any]
T = TypeVar("T")

INDEX_SCHEMA: Schema = {"type": "integer", "minimum": 0, "maximum": MAX_INDEX}
REQUIRED = object()


@dataclass(frozen=True)
class Rule:
    """What a field accepts. `label`, `group` and `kind` let the form and the command line lay it out."""

    kind: ClassVar[str]
    help: str = ""
    _: dataclasses.KW_ONLY
    label: str = ""
    group: str = ""
    minimum: float | None = None
    maximum: float | None = None

    def parse(self, name: str, value: Any) -> Any:
        """The checked form of a JSON value. Raises `InvalidInput`, naming the field."""
        raise NotImplementedError

    def from_text(self, name: str, text: str) -> Any:
        """The JSON value that a query parameter spells, still to be checked by `parse`."""
        return text

    def schema(self) -> Schema:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Text(Rule):
    kind = "text"
    may_be_empty: bool = True
    max_length: int | None = None

    def parse(self, name: str, value: Any) -> Any:
        text = parse_text(name, value)
        if not text and not self.may_be_empty:
            raise InvalidInput.of(name, f"{name} must not be empty.")
        if self.max_length is not None and len(text) > self.max_length:
            message = f"{name} must be at most {self.max_length} characters; found {len(text)}."
            raise InvalidInput.of(name, message)
        return text

    def schema(self) -> Schema:
        lengths = {"minLength": None if self.may_be_empty else 1, "maxLength": self.max_length}
        return {"type": "string"} | {key: length for key, length in lengths.items() if length}


@dataclass(frozen=True, kw_only=True)
class Choice(Rule):
    kind = "choice"
    choices: tuple[str, ...]

    def parse(self, name: str, value: Any) -> Any:
        return expect(name, value, value in self.choices, f"one of {', '.join(self.choices)}")

    def schema(self) -> Schema:
        return {"type": "string", "enum": list(self.choices)}


class Time(Rule):
    """ISO 8601. Without an offset it is in UTC."""

    kind = "text"

    def parse(self, name: str, value: Any) -> Any:
        # A "+" that was not escaped in an address arrives as a space.
        text = re.sub(r"(T\S+) (\d\d:?\d\d)$", r"\1+\2", parse_text(name, value)[:64])
        try:
            time = datetime.fromisoformat(text)
            return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
        except (ValueError, OverflowError):
            raise must_be(name, "a date or a time, such as 2026-03-01T09:30:00Z", value) from None

    def schema(self) -> Schema:
        return {"type": "string", "format": "date-time"}


class Boolean(Rule):
    kind = "boolean"

    def parse(self, name: str, value: Any) -> Any:
        return expect(name, value, isinstance(value, bool), "true or false")

    def from_text(self, name: str, text: str) -> Any:
        return Choice(choices=("true", "false", "1", "0")).parse(name, text) in ("true", "1")

    def schema(self) -> Schema:
        return {"type": "boolean"}


@dataclass(frozen=True, kw_only=True)
class Number(Rule):
    kind = "number"
    noun: ClassVar[str] = "a number"
    above_minimum: bool = False

    @property
    def bounds(self) -> str:
        """The range in words, as errors and docs give it."""
        if self.above_minimum:
            return f"above {self.minimum} and at most {self.maximum}"
        return f"between {self.minimum} and {self.maximum}"

    def parse(self, name: str, value: Any) -> Any:
        return float(self._in_range(name, value))

    def from_text(self, name: str, text: str) -> Any:
        try:
            return float(text)
        except ValueError:
            raise must_be(name, self.noun, text) from None

    def schema(self) -> Schema:
        lowest = "exclusiveMinimum" if self.above_minimum else "minimum"
        return {"type": self.kind, lowest: self.minimum, "maximum": self.maximum}

    def _in_range(self, name: str, value: Any) -> Any:
        expected = f"{self.noun} {self.bounds}"
        expect(name, value, type(value) is int or (type(value) is float and math.isfinite(value)), expected)
        is_high_enough = value > self.minimum if self.above_minimum else value >= self.minimum
        return expect(name, value, is_high_enough and value <= self.maximum, expected)


class Integer(Number):
    kind = "integer"
    noun = "a whole number"

    def parse(self, name: str, value: Any) -> Any:
        expected = f"{self.noun} {self.bounds}"
        expect(name, value, self._in_range(name, value) == int(value), expected)
        # Past 2**53 a float has already lost digits, so it is not the number that was meant.
        expect(name, value, type(value) is int or value <= 2**53, f"{expected}, written in full")
        return int(value)

    def from_text(self, name: str, text: str) -> Any:
        return _integer_in(name, text)


class Index(Rule):
    """A layer, position or token id. Any whole number passes: the caller knows the range, and names it."""

    kind = "index"

    def parse(self, name: str, value: Any) -> Any:
        return expect(name, value, type(value) is int, "a whole number")

    def from_text(self, name: str, text: str) -> Any:
        return _integer_in(name, text)

    def schema(self) -> Schema:
        return dict(INDEX_SCHEMA)


class Indices(Rule):
    """A list of one or more whole numbers, none negative."""

    kind = "indices"

    def parse(self, name: str, value: Any) -> Any:
        indices = tuple(parse_index(name, item) for item in parse_list(name, value))
        expect(name, value, bool(indices), "a list with at least one entry")
        return indices

    def from_text(self, name: str, text: str) -> Any:
        return [_integer_in(name, item) for item in text.split(",")]

    def schema(self) -> Schema:
        return {"type": "array", "items": INDEX_SCHEMA, "minItems": 1}


class Positions(Indices):
    """A list of distinct positions. As for `Index`, the caller checks the range, and for repeats."""

    def parse(self, name: str, value: Any) -> Any:
        is_listed = isinstance(value, list) and bool(value) and all(type(item) is int for item in value)
        return tuple(expect(name, value, is_listed, "a list of one or more whole numbers"))

    def schema(self) -> Schema:
        return super().schema() | {"uniqueItems": True}


@dataclass(frozen=True)
class Field:
    """With no default it is required. With a default of None or (), null stands for the default."""

    name: str
    rule: Rule
    default: Any = REQUIRED

    @property
    def is_required(self) -> bool:
        return self.default is REQUIRED

    @property
    def is_nullable(self) -> bool:
        return self.default in (None, ())

    def read(self, data: Data) -> Any:
        """This field's checked value in a JSON object."""
        value = data.get(self.name)
        if value is None and self.is_required:
            raise InvalidInput.of(self.name, f"{self.name} is required.")
        if self.name not in data or (value is None and self.is_nullable):
            return self.default
        return self.rule.parse(self.name, value)


Fields = Mapping[str, Field]


def by_name(*fields: Field) -> dict[str, Field]:
    return {field.name: field for field in fields}


def declare(rule: Rule, default: Any = REQUIRED) -> Any:
    """A dataclass field with a rule, for `fields_of` to find."""
    metadata = {"rule": rule, "default": default}
    return dataclasses.field(default=MISSING if default is REQUIRED else default, metadata=metadata)


@cache
def fields_of(cls: Any) -> Fields:
    return by_name(*(Field(f.name, **f.metadata) for f in dataclasses.fields(cls)))


def parse_query(cls: type[T], values: Mapping[str, Any]) -> T:
    """A dataclass of declared fields from a query string. An empty parameter counts as left out."""
    parsed = {}
    for name, field in fields_of(cls).items():  # type: ignore[arg-type]
        given = {name: field.rule.from_text(name, values[name])} if values.get(name) else {}
        parsed[name] = field.read(given)
    return cls(**parsed)


def query_string(query: Any) -> str:
    """The inverse of `parse_query`: sorted by name, and without the values that are None or false."""

    def spell(value: object) -> str:
        if isinstance(value, tuple):
            return ",".join(map(str, value))
        return "true" if value is True else str(value)

    given = sorted(vars(query).items())
    return urlencode(
        [(name, spell(value)) for name, value in given if value is not None and value is not False]
    )


def read_all(*readers: Callable[[], Any]) -> list[Any]:
    """What each reader returns, or one error with the faults of all of them."""
    values, faults = [], []
    for reader in readers:
        try:
            values.append(reader())
        except InvalidInput as fault:
            faults.append(fault)
    if faults:
        fields = {name: messages for fault in faults for name, messages in fault.fields.items()}
        message = " ".join(fault.message for fault in faults)
        mentions = [name for fault in faults for name in fault.mentions]
        raise InvalidInput(message, fields=fields, code=faults[0].code, mentions=mentions)
    return values


def refuse_unknown(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            shown = name[:60].encode(errors="backslashreplace").decode()
            raise InvalidInput.of(
                shown, f"{shown!r} is not a known field. The fields are: {', '.join(known)}."
            )


def only(data: Mapping[str, T], names: Collection[str]) -> dict[str, T]:
    return {name: value for name, value in data.items() if name in names}


def without(data: Mapping[str, T], names: Collection[str]) -> dict[str, T]:
    return {name: value for name, value in data.items() if name not in names}


def parse_text(name: str, value: object) -> str:
    if isinstance(value, str) and value.isascii():
        return value
    text: str = expect(name, value, isinstance(value, str), "a string")
    if surrogate := re.search("[\ud800-\udfff]", text):
        raise InvalidInput.of(
            name,
            f"{name} holds a lone surrogate, U+{ord(surrogate[0]):04X}, at character {surrogate.start()}. "
            "That is half of a character, not text.",
        )
    return text


def parse_index(name: str, value: object) -> int:
    is_index = type(value) is int and 0 <= value <= MAX_INDEX
    index: int = expect(name, value, is_index, f"made of whole numbers between 0 and {MAX_INDEX}")
    return index


def parse_list(name: str, value: object) -> list[Any]:
    return list(expect(name, value, isinstance(value, list | tuple), "a list"))


def expect(name: str, value: Any, holds: bool, expected: str) -> Any:
    if not holds:
        raise must_be(name, expected, value)
    return value


def must_be(name: str, expected: str, value: object) -> InvalidInput:
    return InvalidInput.of(name, f"{name} must be {expected}; found {describe_value(value)}.")


def describe_value(value: object) -> str:
    """A short, safe spelling of a value that a user sent, in JSON's words."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int) and abs(value) > 10**40:
        return "a number of more than 40 digits"
    text = ascii(value) if re.search("[\ud800-\udfff]", str(value)) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def object_schema(properties: Mapping[str, Schema], required: Collection[str] = ()) -> Schema:
    return {
        "type": "object",
        "properties": dict(properties),
        "additionalProperties": False,
        "required": list(required),
    }


def _integer_in(name: str, text: str) -> int:
    if not re.fullmatch(r" *-?[0-9]{1,20} *", text):
        raise must_be(name, "a whole number", text)
    return int(text)
