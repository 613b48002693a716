"""JSON from a request's body or a form's field. A request with no body at all reads as an empty object."""

import json
import math
from collections.abc import Mapping
from typing import IO, Any

import msgspec
from django.conf import settings
from rest_framework.parsers import BaseParser

from inference.errors import InvalidInput
from inference.fields import Rule, Schema, describe_value
from traces.errors import BodyTooLarge

MAX_DEPTH = 16
MAX_CALL_DEPTH, MAX_CALL_VALUES = 64, 500_000


class JsonParser(BaseParser):
    """A JSON object of bounded depth, with errors that say where the fault is."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        return parse_body(stream.read())


class AnyTypeJsonParser(JsonParser):
    """JSON whatever its Content-Type: some pages send it as text, to avoid the CORS preflight."""

    media_type = "*/*"


class CallParser(JsonParser):
    """An application's call, whose tools and schemas nest deeply, and whose pictures make it large."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        body = stream.read()
        # Parsed values take far more memory than their text. A picture is one value, with no comma inside.
        if sum(map(body.count, (b",", b"[", b"{"))) > MAX_CALL_VALUES:
            raise BodyTooLarge(f"A call may hold at most {MAX_CALL_VALUES:,} commas and opening brackets.")
        return _parse_object(body, MAX_CALL_DEPTH)


def parse_body(body: bytes) -> dict[str, Any]:
    """Only a study's `cases` may pass the usual limit. They then stay text, for a reader that counts them."""
    limit = settings.HEATMAP_MAX_BODY_BYTES
    if len(body) <= limit:
        return _parse_object(body or b"{}")
    try:
        text = bytes(msgspec.json.decode(body, type=_WithCases).cases)
        if len(body) - len(text) > limit:
            raise BodyTooLarge(f"Apart from its cases, a study must be at most {limit:,} bytes.")
        pasted = msgspec.json.decode(text) if text.startswith(b'"') else text.decode()
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"The body is not a valid JSON object: {error}.", code="invalid_json") from None
    return _parse_object(body.replace(text, b"null", 1)) | {"cases": pasted}


class _WithCases(msgspec.Struct):
    cases: msgspec.Raw = msgspec.Raw()


def read_json(text: str | bytes, invalid: str, too_deep: str) -> Any:
    """`invalid` opens the message that says where the fault is."""
    # The standard parser lets NaN, 1e999 and lone surrogates through, so that the check of each
    # field can refuse them by name. A strict one could only give a byte offset.
    try:
        return json.loads(text, parse_int=_parse_int)
    except RecursionError:
        fault = too_deep
    except json.JSONDecodeError as error:
        fault = f"{invalid}: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}."
    except UnicodeDecodeError as error:
        fault = f"The body is not valid UTF-8, at byte {error.start}."
    raise InvalidInput(fault, code="invalid_json")


def _parse_object(body: bytes, depth: int = MAX_DEPTH) -> dict[str, Any]:
    too_deep = f"The body is nested too deeply: the limit is {depth} levels."
    data = read_json(body, "The body is not valid JSON", too_deep)
    _check_depth(data, depth, too_deep)
    if not isinstance(data, dict):
        found = "a list" if isinstance(data, list) else describe_value(data)
        raise InvalidInput.of("body", f"The body must be a JSON object; found {found}.")
    return data


def _parse_int(digits: str) -> float:
    # Python refuses to convert thousands of digits, and no field takes such a number.
    return int(digits) if len(digits) <= 400 else math.inf


def _check_depth(data: object, depth: int, too_deep: str) -> None:
    level = [data]
    for _ in range(depth + 1):
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise InvalidInput(too_deep, code="invalid_json")


class OneFile(Rule):
    def parse(self, name: str, value: Any) -> Any:
        if len(value) != 1:
            how = f"in the multipart field {name}, as curl -F {name}=@NAME does"
            raise InvalidInput.of(name, f"Send one file {how}; found {len(value)}.")
        return value[0]

    def schema(self) -> Schema:
        return {"type": "string", "format": "binary"}
