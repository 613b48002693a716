"""Ollama. It renders the conversation, and `/api/generate` continues that text as it is.

Its chat route closes a last assistant message and starts a new one, so it cannot continue anything.
"""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from inference.format.readers.draft import Draft
from inference.format.readers.servers.ollama import READER
from inference.params.conversation import function_of
from inference.servers.protocol import Protocol, Start, chat_of, is_prefilled, omissions

# Otherwise it drops the start of a long prompt without a word.
WHOLE_PROMPT = {"truncate": False, "shift": False}
# Its newer engine ignores the three penalties, so none is offered. Its older one has one on by default.
NO_PENALTIES = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


class DebugInfo(Struct):
    rendered_template: str


class Rendered(Struct):
    debug_info: DebugInfo = field(name="_debug_info")


class Ollama(Protocol):
    label = "Ollama"
    sampling = {
        "temperature": "temperature",
        "top_p": "top_p",
        "sample_top_k": "top_k",
        "min_p": "min_p",
        "seed": "seed",
    }
    maximum = {"seed": 2**32 - 2}

    async def stream(self, start: Start) -> AsyncIterator[Draft]:
        prompt = await self._render(start) if start.params.use_chat_template else start.params.prompt or ""
        body = WHOLE_PROMPT | {
            "model": self.name,
            "prompt": prompt + "".join(token.text for token in start.given),
            "raw": True,
            # Reasoning then stays in the text, with its tokens. The template has already asked for it.
            "think": False,
            "logprobs": True,
            "top_logprobs": start.params.max_k,
            "options": self.settings(start.params) | NO_PENALTIES | {"num_predict": start.tokens_left},
        }
        async for chunk in self.connection.stream(f"{self.connection.root}/api/generate", body, READER.shape):
            for piece in READER.read(chunk):
                yield piece

    async def _render(self, start: Start) -> str:
        chat = chat_of(start.params)
        prefill = chat["messages"].pop()["content"] if is_prefilled(start.params) else ""
        chat["messages"] = list(map(_in_its_shape, chat["messages"]))
        body = chat | WHOLE_PROMPT | {"stream": False, "_debug_render_only": True}
        # A server that ignores the request to only render must not write a whole answer.
        rendered = await self.call("api/chat", body | {"options": {"num_predict": 1}}, Rendered)
        text = rendered.debug_info.rendered_template + prefill
        start.warnings += omissions(start.params, text)
        return text


def _in_its_shape(message: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments are an object here, and a string for OpenAI."""
    for function in map(function_of, message.get("tool_calls", ())):
        with suppress(KeyError, TypeError, ValueError):
            function["arguments"] = json.loads(function["arguments"])
    names = {"reasoning_content": "thinking", "name": "tool_name"}
    return {names.get(key, key): value for key, value in message.items()}
