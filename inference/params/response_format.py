"""`response_format` in OpenAI's shape: any JSON object, or JSON that fits a schema."""

from collections.abc import Mapping
from typing import Any

import msgspec

from inference.errors import InvalidInput
from inference.fields import Choice, Schema, describe_value, expect
from inference.params.conversation import JsonObject, Structured, plain_json
from inference.params.grammar import check_schema

MAX_SCHEMA_BYTES = 2**16
TYPES = ("text", "json_object", "json_schema")
ANY_OBJECT: JsonObject = {"type": "object"}
WRAPPED = '{"type": "json_schema", "json_schema": {"schema": {…}}}'
SHAPE = f'{{"type": "json_object"}} or {WRAPPED}'


class ResponseFormat(Structured):
    """`{"type": "text"}` asks for nothing, and is kept as None."""

    def parse_parts(self, name: str, value: Any) -> Any:
        if parsed := self.parse_shape(name, value):
            check_schema(f"{name}.json_schema.schema", schema_of(parsed))
        return parsed

    @staticmethod
    def parse_shape(name: str, value: Any) -> Any:
        """With no check of the schema itself, since another server may take one that this site does not."""
        expect(name, value, isinstance(value, Mapping), SHAPE)
        if value.get("type") == "object" or "properties" in value:
            raise InvalidInput(f"{name} is a bare schema. Wrap it, as OpenAI does: {WRAPPED}.")
        kind = Choice(choices=TYPES).parse(f"{name}.type", value.get("type"))
        _refuse_others(name, value, ("type", "json_schema") if kind == "json_schema" else ("type",))
        if kind == "text":
            return None
        if kind == "json_schema":
            place, wrapper = f"{name}.json_schema", value.get("json_schema")
            expect(place, wrapper, isinstance(wrapper, Mapping), 'an object with "schema"')
            _refuse_others(place, wrapper, ("name", "description", "schema", "strict"))
            schema = wrapper.get("schema")
            expect(
                f"{place}.schema", schema, isinstance(schema, Mapping), "a JSON Schema, which is an object"
            )
        parsed = plain_json(name, value)
        if (size := len(msgspec.json.encode(parsed))) > MAX_SCHEMA_BYTES:
            raise InvalidInput(f"{name} must be at most {MAX_SCHEMA_BYTES:,} bytes of JSON; found {size:,}.")
        return parsed

    def schema(self) -> Schema:
        wrapper = {"type": "object", "properties": {"schema": {"type": "object"}}, "required": ["schema"]}
        properties = {"type": {"enum": list(TYPES)}, "json_schema": wrapper}
        return {"type": "object", "properties": properties, "required": ["type"]}


def schema_of(response_format: Mapping[str, Any]) -> JsonObject:
    """The JSON Schema that an answer must fit."""
    schema: JsonObject = response_format.get("json_schema", {}).get("schema", ANY_OBJECT)
    return schema


def _refuse_others(place: str, value: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in value:
        if key not in known:
            raise InvalidInput(f"{place} has {describe_value(key)}. It may have only {', '.join(known)}.")
