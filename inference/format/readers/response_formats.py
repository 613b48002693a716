"""Each server's way to ask for JSON, as OpenAI's `response_format`."""

from typing import Any

import msgspec

from inference.params.conversation import MAX_NESTING, JsonObject

# Keys whose value is the schema itself: llama.cpp's and SGLang's, vLLM's, and Gemini's.
_SCHEMA_KEYS = ("json_schema", "guided_json", "responseJsonSchema", "response_json_schema")
# Gemini's older dialect, whose types are in capitals.
_OPENAPI_KEYS = ("responseSchema", "response_schema")
_MIME_KEYS = ("responseMimeType", "response_mime_type")
_OTHER_KEYS = ("response_format", "format", "structured_outputs", "grammar")
FORMAT_KEYS = (*_OTHER_KEYS, *_SCHEMA_KEYS, *_OPENAPI_KEYS, *_MIME_KEYS)


def take_response_format(fields: JsonObject) -> Any:
    """Removes the keys that it understands. The result is still to be checked; None if there is none."""
    keys = [key for key in ("text", *FORMAT_KEYS) if key in fields]
    found = {key: stated for key in keys if (stated := _in_openai_shape(key, fields[key])) is not None}
    for key in found:
        del fields[key]
    return next(iter(found.values()), None)


def _in_openai_shape(key: str, value: Any) -> Any:
    match key, value:
        case "text", {"format": {"type": "json_schema", **wrapper}}:
            return {"type": "json_schema", "json_schema": wrapper}
        case "text", {"format": {"type": str(kind)}}:
            return {"type": kind}
        case ("response_format", {"type": "json_object", "schema": dict(schema)}) | (
            "response_format",
            {"type": "json_object", "json_schema": dict(schema)},
        ):
            return _with_schema(schema)
        case "response_format", _:
            return value
        case ("format", "json") | ("structured_outputs", {"json_object": True}):
            return {"type": "json_object"}
        case (
            ("format", dict(schema))
            | ("structured_outputs", {"json": schema})
            | ("grammar", {"type": "json", "value": schema})
        ):
            return _with_schema(schema)
        case _, "application/json" if key in _MIME_KEYS:
            return _with_schema({})
        case _, dict() if key in _OPENAPI_KEYS:
            return _with_schema(_from_openapi(value))
    return _with_schema(value) if key in _SCHEMA_KEYS else None


def _with_schema(schema: Any) -> JsonObject | None:
    if isinstance(schema, str):
        try:
            schema = msgspec.json.decode(schema)
        except (msgspec.DecodeError, RecursionError):
            return None
    return {"type": "json_schema", "json_schema": {"schema": schema}}


def _from_openapi(value: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_from_openapi(item, depth + 1) for item in value]
    schema = {key: _from_openapi(item, depth + 1) for key, item in value.items()}
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = kind.lower()
    return {"anyOf": [schema, {"type": "null"}]} if schema.get("nullable") is True else schema
