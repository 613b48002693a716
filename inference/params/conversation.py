"""A conversation in OpenAI's shape: its messages and tools, and the rules that check them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from msgspec import Struct

from inference.errors import InvalidInput
from inference.fields import Choice, Rule, Schema, describe_value, expect, parse_list, parse_text

Role = Literal["system", "developer", "user", "assistant", "tool"]
ROLES: tuple[Role, ...] = get_args(Role)
JsonObject = dict[str, Any]
Scalar = str | int | float | bool | None

MAX_MESSAGES = 1000
MAX_TOOLS = 128
MAX_TEMPLATE_KWARGS = 32
MAX_NESTING = 32
# Servers differ in what they call a reasoning model's thoughts.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id", *REASONING_KEYS)
# What a template is given or can call. Names that end in "_token" are reserved too.
RESERVED_KWARGS = frozenset(
    {"messages", "conversation", "tools", "documents", "chat_template", "additional_special_tokens"}
    | {"add_generation_prompt", "continue_final_message", "tokenize"}
    | {"raise_exception", "strftime_now", "namespace", "range", "dict"}
)


class Message(Struct, frozen=True, omit_defaults=True):
    """`msgspec.to_builtins` gives it back in OpenAI's shape."""

    role: Role
    content: str
    name: str | None = None
    tool_calls: tuple[JsonObject, ...] = ()
    tool_call_id: str | None = None
    reasoning_content: str | None = None


class Structured(Rule):
    """A value with parts. A fault's message names the part, and the fault is filed under the whole field."""

    kind = "json"

    def parse(self, name: str, value: Any) -> Any:
        try:
            return self.parse_parts(name, value)
        except InvalidInput as error:
            raise InvalidInput.of(name, error.message) from None

    def parse_parts(self, name: str, value: Any) -> Any:
        raise NotImplementedError


class Messages(Structured):
    def parse_parts(self, name: str, value: Any) -> Any:
        listed = _at_most(name, parse_list(name, value), MAX_MESSAGES)
        if not listed:
            raise InvalidInput(f"{name} must hold at least one message; found an empty list.")
        messages = tuple(parse_message(f"{name}[{index}]", item) for index, item in enumerate(listed))
        if messages[-1].tool_calls:
            raise InvalidInput(
                f"{name}[{len(messages) - 1}] calls a tool, so it cannot be continued. "
                "Add the tool's result after it, or remove it."
            )
        return messages

    def schema(self) -> Schema:
        part = {"type": "object", "properties": {"type": {"const": "text"}, "text": {"type": "string"}}}
        properties = {
            "role": {"enum": list(ROLES)},
            "content": {"oneOf": [{"type": ["string", "null"]}, {"type": "array", "items": part}]},
            "tool_calls": {"type": "array", "items": {"type": "object"}},
            **{key: {"type": "string"} for key in ("name", "tool_call_id", "reasoning_content")},
        }
        message = {"type": "object", "properties": properties, "required": ["role"]}
        return {"type": "array", "items": message, "minItems": 1, "maxItems": MAX_MESSAGES}


class Tools(Structured):
    def parse_parts(self, name: str, value: Any) -> Any:
        return _functions(name, value) or None

    def schema(self) -> Schema:
        return {"type": "array", "items": {"type": "object"}, "maxItems": MAX_TOOLS}


class TemplateKwargs(Structured):
    def parse_parts(self, name: str, value: Any) -> Any:
        expect(name, value, isinstance(value, Mapping), 'an object, such as {"enable_thinking": false}')
        for key in _at_most(name, list(value), MAX_TEMPLATE_KWARGS):
            expect(
                f"Each name in {name}", key, isinstance(key, str) and key.isidentifier(), "a variable's name"
            )
            if key in RESERVED_KWARGS or key.endswith("_token"):
                raise InvalidInput(
                    f"{name} cannot set {describe_value(key)}: it may not replace the template, "
                    "the conversation or a special token."
                )
            is_scalar = isinstance(value[key], Scalar)
            expect(f"{name}.{key[:60]}", value[key], is_scalar, "a string, a number, true, false or null")
        return plain_json(name, value) or None

    def schema(self) -> Schema:
        scalar = {"type": ["string", "number", "boolean", "null"]}
        return {"type": "object", "additionalProperties": scalar, "maxProperties": MAX_TEMPLATE_KWARGS}


def parse_message(place: str, value: Any) -> Message:
    expect(place, value, isinstance(value, Mapping), 'an object with "role" and "content"')
    role = Choice(choices=ROLES).parse(f"{place}.role", value.get("role"))
    # A reply that is sent back as it came has empty fields, such as "refusal": null.
    given = {key: item for key, item in value.items() if item not in (None, [], ())}
    for key in given:
        if key not in MESSAGE_KEYS:
            known = "role, content, name, tool_calls, tool_call_id and reasoning_content"
            raise InvalidInput(
                f"{place} has {describe_value(key)}, which cannot be used. It may have {known}."
            )
    calls = _functions(f"{place}.tool_calls", given.get("tool_calls", []))
    if calls and role != "assistant":
        raise InvalidInput(f"{place} has tool_calls, which only the assistant makes; its role is {role}.")

    def text(*keys: str) -> str | None:
        return next((parse_text(f"{place}.{key}", given[key]) for key in keys if key in given), None)

    content = "" if calls and "content" not in given else _content(f"{place}.content", value.get("content"))
    return Message(role, content, text("name"), calls, text("tool_call_id"), text(*REASONING_KEYS))


def system_message(messages: Iterable[Message]) -> str | None:
    return next((one.content for one in messages if one.role in ("system", "developer")), None)


def function_of(tool_or_call: JsonObject) -> JsonObject:
    """OpenAI nests a tool's name and arguments under "function". Templates take them either way."""
    nested = tool_or_call.get("function")
    return nested if isinstance(nested, dict) else tool_or_call


def _content(place: str, value: Any) -> str:
    """Text parts are joined with a line break, as vLLM and llama.cpp join them."""
    if not isinstance(value, list | tuple):
        return parse_text(place, value)
    texts = []
    for index, part in enumerate(value):
        expect(f"{place}[{index}]", part, isinstance(part, Mapping), 'an object with "type" and "text"')
        if part.get("type") != "text":
            kind = describe_value(part.get("type"))
            raise InvalidInput(f"{place}[{index}] is a part of type {kind}. Only text parts can be traced.")
        texts.append(parse_text(f"{place}[{index}].text", part.get("text")))
    return "\n".join(texts)


def _functions(place: str, value: Any) -> tuple[JsonObject, ...]:
    functions = plain_json(place, _at_most(place, parse_list(place, value), MAX_TOOLS))
    for index, item in enumerate(functions):
        is_named = isinstance(item, dict) and isinstance(function_of(item).get("name"), str)
        expect(
            f"{place}[{index}]", item, is_named, 'of the form {"type": "function", "function": {"name": …}}'
        )
    return tuple(functions)


def _at_most(place: str, items: list[Any], most: int) -> list[Any]:
    if len(items) > most:
        raise InvalidInput(f"{place} must have at most {most} entries; found {len(items)}.")
    return items


def plain_json(place: str, value: Any, depth: int = 0) -> Any:
    """A copy that is stored as JSON and read back unchanged. Templates print keys in their order."""
    if depth > MAX_NESTING:
        raise InvalidInput(f"{place} is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, Mapping):
        return {parse_text(place, key): plain_json(place, item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(place, item, depth + 1) for item in value]
    if isinstance(value, str):
        return parse_text(place, value)
    is_number = (
        abs(value) < 10**40 if isinstance(value, int) else isinstance(value, float) and math.isfinite(value)
    )
    return expect(place, value, value is None or is_number, "made of JSON values")
