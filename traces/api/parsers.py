"""Parser classes for JSON bodies. A request with no body at all reads as an empty object."""

import json
import math
from collections.abc import Mapping
from typing import IO, Any

from rest_framework.parsers import BaseParser

from inference.errors import InvalidInput
from inference.fields import describe_value

MAX_DEPTH = 16
_TOO_DEEP = f"The body is nested too deeply: the limit is {MAX_DEPTH} levels."


class JsonParser(BaseParser):
    """A JSON object of bounded depth, with errors that say where the fault is."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        return _parse_object(stream.read() or b"{}")


class AnyTypeJsonParser(JsonParser):
    """JSON whatever its Content-Type: some pages send it as text, to avoid the CORS preflight."""

    media_type = "*/*"


def _parse_object(body: bytes) -> dict[str, Any]:
    # The standard parser lets NaN, 1e999 and lone surrogates through, so that the check of each
    # field can refuse them by name. A strict one could only give a byte offset.
    try:
        data = json.loads(body, parse_int=_parse_int)
    except RecursionError:
        raise InvalidInput(_TOO_DEEP, code="invalid_json") from None
    except json.JSONDecodeError as error:
        message = f"The body is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        raise InvalidInput(message, code="invalid_json") from None
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"The body is not valid UTF-8, at byte {error.start}.", code="invalid_json"
        ) from None
    _check_depth(data)
    if not isinstance(data, dict):
        found = "a list" if isinstance(data, list) else describe_value(data)
        raise InvalidInput.of("body", f"The body must be a JSON object; found {found}.")
    return data


def _parse_int(digits: str) -> float:
    # Python refuses to convert thousands of digits, and no field takes such a number.
    return int(digits) if len(digits) <= 400 else math.inf


def _check_depth(data: object) -> None:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise InvalidInput(_TOO_DEEP, code="invalid_json")
