"""A request's messages and tools, from any server's words into OpenAI's."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from inference.params.conversation import JsonObject, function_of

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_FUNCTION_KEYS = ("name", "description", "parameters", "strict")


class Message(Struct):
    role: str | None = None
    # LangChain's word for the role, and the kind of an item in OpenAI's Responses API.
    type: str | None = None
    content: Any = None
    parts: Any = None
    name: str | None = None
    tool_calls: list[JsonObject] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    # The Responses API has a call and its result as items of their own.
    call_id: str | None = None
    arguments: Any = None
    output: Any = None

    @property
    def speaker(self) -> str | None:
        """Gemini lets a user's message go without its role."""
        role = self.role or self.type or ("user" if self.parts else None)
        return role and _ROLES.get(role, role)

    @property
    def listed_parts(self) -> list[Any]:
        content = self.content or self.parts
        return content if isinstance(content, list) else [content] if content else []

    @property
    def text(self) -> str:
        return "\n".join(filter(None, map(text_of, self.listed_parts)))


def user_text(message: Message) -> str:
    return message.text if message.speaker == "user" else ""


def text_of(content: Any) -> str:
    """The text in a string or in parts. Pictures and other parts add nothing."""
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("parts"))
    if isinstance(content, list):
        return "".join(map(text_of, content))
    return content if isinstance(content, str) else ""


def openai_messages(listed: list[Message]) -> list[JsonObject]:
    messages: list[JsonObject] = []
    for message in listed:
        if message.type == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            call = {"id": message.call_id, "name": message.name, "arguments": message.arguments}
            messages[-1].setdefault("tool_calls", []).append(_call(call))
        elif message.type == "function_call_output":
            messages.append(
                {"role": "tool", "content": text_of(message.output), "tool_call_id": message.call_id}
            )
        elif message.type != "reasoning":
            messages += _plain_messages(message)
    return messages


def has_media(listed: list[Message]) -> bool:
    """Whether a message has a part that is neither text nor a tool's, such as a picture."""
    parts = (part for message in listed for part in message.listed_parts if isinstance(part, dict))
    return any(not ("text" in part or _gemini_call(part) or _gemini_result(part)) for part in parts)


def openai_tools(tools: list[JsonObject]) -> Iterator[JsonObject | None]:
    """None for a server's own tool, such as a search. It may hold an address or a key, so it is not kept."""
    for tool in tools:
        declared = tool.get("functionDeclarations") or tool.get("function_declarations")
        for one in declared if isinstance(declared, list) else [tool]:
            if not isinstance(one, dict) or one.get("type", "function") != "function":
                yield None
            elif function_of(one) is not one:
                yield {key: one[key] for key in one if key in ("type", "function")}
            else:
                function = {key: one[key] for key in one if key in _FUNCTION_KEYS}
                yield {"type": "function", "function": function} if "name" in function else None


def _plain_messages(message: Message) -> Iterator[JsonObject]:
    parts = [part for part in message.listed_parts if isinstance(part, dict)]
    results = list(filter(None, map(_gemini_result, parts)))
    for result in results:
        response = msgspec.json.format(msgspec.json.encode(result.get("response")), indent=0).decode()
        yield {"role": "tool", "content": response, "name": result.get("name")}
    if message.text or not results:
        calls = [*(message.tool_calls or ()), *filter(None, map(_gemini_call, parts))]
        yield {
            "role": message.speaker,
            "content": message.text,
            "name": message.name,
            "tool_calls": [_call(call) for call in calls],
            "tool_call_id": message.tool_call_id,
            "reasoning_content": message.reasoning_content,
        }


def _call(call: JsonObject) -> JsonObject:
    function = function_of(call)
    arguments = function.get("arguments", function.get("args", {}))
    named = {"type": "function", "function": {"name": function.get("name"), "arguments": arguments}}
    return {"id": call["id"], **named} if call.get("id") else named


def _gemini_call(part: JsonObject) -> JsonObject | None:
    return _object_at(part, "functionCall", "function_call")


def _gemini_result(part: JsonObject) -> JsonObject | None:
    return _object_at(part, "functionResponse", "function_response")


def _object_at(part: JsonObject, *keys: str) -> JsonObject | None:
    return next((part[key] for key in keys if isinstance(part.get(key), dict)), None)
