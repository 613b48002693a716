"""A request's messages and tools, from any server's words into OpenAI's."""

from collections.abc import Iterator
from typing import Any

import msgspec

from inference.params.conversation import MESSAGE_KEYS, REASONING_KEYS, JsonObject, function_of

# Each key of a message that some API gives a meaning, which is read here.
KNOWN_KEYS = frozenset(MESSAGE_KEYS) | {
    *("type", "parts", "refusal", "images", "tool_name", "function", "function_call"),
    *("call_id", "arguments", "output", "summary", "id", "status", "lc", "kwargs", "data"),
}
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
# What each API calls the parts of a function's declaration.
_FUNCTION_KEYS = {key: key for key in ("name", "description", "parameters", "strict")} | dict.fromkeys(
    ("input_schema", "parametersJsonSchema", "parameters_json_schema"), "parameters"
)


def as_message(item: Any) -> Any:
    """LangChain takes a pair of role and text, and wraps a message that it saves."""
    if isinstance(item, list) and len(item) == 2:
        return {"role": item[0], "content": item[1]}
    if isinstance(item, dict) and "content" not in item:
        return _object_at(item, "kwargs", "data") or item
    return item


def role_of(message: JsonObject) -> Any:
    """`type` is LangChain's word for the role. Gemini lets a user's message go without one."""
    role = message.get("role") or message.get("type") or ("user" if message.get("parts") else None)
    return _ROLES.get(role, role) if isinstance(role, str) else role


def message_text(message: JsonObject) -> str:
    return "\n".join(filter(None, map(text_of, _parts(message))))


def text_of(content: Any) -> str:
    """The text in a string or in parts. Pictures, thoughts and other parts add nothing."""
    if isinstance(content, dict):
        return "" if content.get("thought") else text_of(content.get("text") or content.get("parts"))
    if isinstance(content, list):
        return "".join(map(text_of, content))
    return content if isinstance(content, str) else ""


def openai_messages(message: JsonObject) -> Iterator[JsonObject]:
    """One message may be several of OpenAI's: Gemini and Anthropic put tools' results among its parts."""
    kind = message.get("type")
    # The Responses API has a call, its result and the reasoning as items of their own.
    if kind == "function_call":
        yield {"role": "assistant", "tool_calls": [_call(message | {"id": message.get("call_id")})]}
    elif kind == "function_call_output":
        yield _tool_message(message.get("output"), call_id=message.get("call_id"))
    elif kind != "reasoning":
        parts = [part for part in _parts(message) if isinstance(part, dict)]
        results = list(filter(None, map(_result_in, parts)))
        yield from results
        if message_text(message) or not results:
            yield _plain_message(message, parts)


def media_in(message: JsonObject) -> Iterator[Any]:
    """The type of each part that is neither text nor a tool's, such as a picture."""
    if message.get("images"):
        yield "image"
    for part in _parts(message):
        if isinstance(part, dict) and part.get("type") == "tool_result":
            yield from media_in({"content": part.get("content")})
        elif isinstance(part, dict) and not (
            "text" in part or _thought_in(part) or _call_in(part) or _result_in(part)
        ):
            yield part.get("type") or next(iter(part), None)


def openai_tools(tools: list[Any]) -> Iterator[JsonObject | None]:
    """None for a server's own tool, such as a search. It may hold an address or a key, so it is not kept."""
    for tool in tools:
        fields = tool if isinstance(tool, dict) else {}
        declared = fields.get("functionDeclarations") or fields.get("function_declarations")
        for one in declared if isinstance(declared, list) else [tool]:
            if not isinstance(one, dict) or one.get("type", "function") != "function":
                yield None
            elif function_of(one) is not one:
                yield {key: one[key] for key in one if key in ("type", "function")}
            else:
                function = {_FUNCTION_KEYS[key]: one[key] for key in one if key in _FUNCTION_KEYS}
                yield {"type": "function", "function": function} if "name" in function else None


def _parts(message: JsonObject) -> list[Any]:
    content = message.get("content") or message.get("parts") or message.get("refusal")
    return content if isinstance(content, list) else [content] if content else []


def _plain_message(message: JsonObject, parts: list[JsonObject]) -> JsonObject:
    listed, content = message.get("tool_calls"), message.get("content")
    calls = [*(listed if isinstance(listed, list) else [listed]), message.get("function_call")]
    thoughts = [*map(message.get, REASONING_KEYS), "\n".join(filter(None, map(_thought_in, parts)))]
    return {
        "role": role_of(message),
        # A number is left as it is, for the check of the message to name.
        "content": content if isinstance(content, int | float) else message_text(message),
        # Ollama and Inspect have their own keys for the tool that answers.
        "name": message.get("name") or message.get("tool_name") or message.get("function"),
        "tool_calls": [_call(call) for call in [*calls, *map(_call_in, parts)] if call],
        "tool_call_id": message.get("tool_call_id"),
        "reasoning_content": next(filter(None, thoughts), None),
    }


def _tool_message(result: Any, name: Any = None, call_id: Any = None) -> JsonObject:
    is_json = isinstance(result, dict)
    text = msgspec.json.format(msgspec.json.encode(result), indent=0).decode() if is_json else text_of(result)
    return {"role": "tool", "content": text, "name": name, "tool_call_id": call_id}


def _call(call: Any) -> Any:
    if not isinstance(call, dict):
        return call
    function = function_of(call)
    arguments: Any = next((function[key] for key in ("arguments", "args", "input") if key in function), {})
    name = function.get("name") or function.get("function")
    named = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"id": call["id"], **named} if call.get("id") else named


def _call_in(part: JsonObject) -> JsonObject | None:
    return part if part.get("type") == "tool_use" else _object_at(part, "functionCall", "function_call")


def _result_in(part: JsonObject) -> JsonObject | None:
    if part.get("type") == "tool_result":
        return _tool_message(part.get("content"), call_id=part.get("tool_use_id"))
    result = _object_at(part, "functionResponse", "function_response")
    return result and _tool_message(result.get("response"), result.get("name"))


def _thought_in(part: JsonObject) -> str:
    return text_of(part.get("text") if part.get("thought") else part.get("thinking") or part.get("reasoning"))


def _object_at(part: JsonObject, *keys: str) -> JsonObject | None:
    return next((part[key] for key in keys if isinstance(part.get(key), dict)), None)
