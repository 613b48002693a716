"""Ollama. It renders the conversation, and `/api/generate` continues that text as it is.

Many of its templates close a last assistant message, so its chat route cannot be relied on to continue one.
From 0.30 on it runs a model in llama.cpp's server, and passes on only the tokens that add text.
"""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from inference.format.readers.alignment import LOST
from inference.format.readers.response import Entry, ParsedResponse
from inference.format.readers.servers.ollama import Response, read
from inference.params import Params
from inference.params.conversation import function_of
from inference.servers.connection import Connection, ServerFailed
from inference.servers.protocol import (
    CANNOT_CLOSE,
    Protocol,
    Start,
    bare_schema,
    chat_of,
    closes_reply,
    is_prefilled,
    omissions,
)

FIRST_WITH_LLAMA_SERVER = (0, 30)
# Until about this release, a model that sets no repetition penalty has one all the same.
FIRST_WITHOUT_PENALTY = (0, 32)
# Its newer engine ignores these two, so they are not offered.
NO_PENALTIES = {"presence_penalty": 0, "frequency_penalty": 0}
PENALTY_MAY_BE_IGNORED = "Before 0.30, Ollama ignores the repetition penalty for models on its newer engine."
# The template variables that it takes, both as `think`, with the values that each may have.
THINKING = {"enable_thinking": (True, False), "reasoning_effort": ("low", "medium", "high")}
# It is put after a prefill, to find where that ends in the rendered text.
END_OF_PREFILL = "END-OF-PREFILL-7c1e"
# It gives up on a text after about this many equal tokens, or after 100 in later releases.
MOST_REPEATS = 30
# It sends no candidates with an end token, so a request for them is tried with other tokens drawn.
OTHER_DRAWS = [{"temperature": 100, "top_k": 20, "seed": seed} for seed in range(1, 5)]
_LEADING_MARKER = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")
# Whether a marker is a start token that the tokenizer adds too, by address, model and marker.
_is_added_again: dict[tuple[str, str, str], bool] = {}


class Version(Struct):
    version: str


class DebugInfo(Struct):
    rendered_template: str


class Rendered(Struct):
    debug_info: DebugInfo = field(name="_debug_info")


class Chunk(Response):
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class Vocabulary(Struct):
    start_id: int | None = field(name="tokenizer.ggml.bos_token_id", default=None)
    tokens: list[str] | None = field(name="tokenizer.ggml.tokens", default=None)


class Shown(Struct):
    # The Modelfile's, one on each line.
    parameters: str = ""
    model_info: Vocabulary = field(default_factory=Vocabulary)


class Loaded(Struct):
    name: str = ""
    context_length: int | None = None


class Running(Struct):
    models: list[Loaded] = []


class Ollama(Protocol):
    label = "Ollama"
    sampling = {
        "temperature": "temperature",
        "top_p": "top_p",
        "sample_top_k": "top_k",
        "min_p": "min_p",
        "seed": "seed",
        "repetition_penalty": "repeat_penalty",
    }
    also_supports = ("chat_template_kwargs",)
    maximum = {"seed": 2**32 - 2}

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._uses_llama_server = False
        self._prompt = ""
        self._token_counts: dict[str, int] = {}

    @classmethod
    def unsupported(cls, params: Params) -> Iterator[tuple[str, str]]:
        variables = params.chat_template_kwargs or {}
        if any(value not in THINKING.get(name, ()) for name, value in variables.items()):
            taken = "enable_thinking (true or false) and reasoning_effort (low, medium or high)"
            yield "chat_template_kwargs", f"takes only {taken} in chat_template_kwargs"

    async def read_prompt(self, start: Start) -> None:
        self._uses_llama_server = await self._version() >= FIRST_WITH_LLAMA_SERVER
        if start.params.repetition_penalty != 1 and not self._uses_llama_server:
            start.warnings.append(PENALTY_MAY_BE_IGNORED)
        self._prompt = start.params.prompt or ""
        if start.params.use_chat_template:
            start.rendered = await self._render(start.params)
            start.warnings += omissions(start.params, start.rendered)
            self._prompt = await self._without_added_start(start.rendered)

    async def stream(self, start: Start) -> AsyncIterator[ParsedResponse]:
        text, entries = self._text_of(start), list[Entry]()
        options = self.settings(start.params) | {"num_predict": await self._room(text, start.tokens_left)}
        body = self._body(text, options) | {"logprobs": True, "top_logprobs": start.params.max_k}
        body |= bare_schema(start.params, "format")
        try:
            async for chunk in self.connection.stream(f"{self.connection.root}/api/generate", body, Chunk):
                for piece in read(chunk):
                    for entry in piece.entries:
                        if self._uses_llama_server and _may_be_merged(entry):
                            start.merged.add(len(entries))
                        entries.append(entry)
                    if piece.is_last and self._uses_llama_server:
                        await self._check_count(start, entries, chunk)
                    yield piece
                    if piece.is_last:
                        return
        except ServerFailed as error:
            if "token repeat limit" not in error.message:
                raise
        else:
            # Older releases just end the stream.
            last = [entry.token.strip() for entry in entries[-MOST_REPEATS:]]
            if len(last) < MOST_REPEATS or len(set(last)) > 1:
                return
        what = "gave up on this answer, because the model wrote the same token over and over"
        raise self.connection.failure(what, "server_repeat_limit")

    async def candidates(self, start: Start) -> list[Entry]:
        for draw in ({}, *OTHER_DRAWS):
            options = self.settings(start.params) | draw
            answer = await self._one_token(self._text_of(start), options, start.params.max_k)
            if answer.logprobs:
                return answer.logprobs[0].top_logprobs or answer.logprobs[:1]
        return []

    async def count_tokens(self, start: Start) -> int:
        return await self._count(self._text_of(start))

    async def defaults(self) -> dict[str, Any]:
        lines = (await self.call("api/show", {}, Shown)).parameters.splitlines()
        stated: dict[str, Any] = (
            {"repeat_penalty": 1.1} if await self._version() < FIRST_WITHOUT_PENALTY else {}
        )
        for name, _, value in (line.partition(" ") for line in lines):
            with suppress(ValueError):
                stated[name] = json.loads(value)
        return self.in_our_names(stated)

    def _text_of(self, start: Start) -> str:
        return self._prompt + "".join(token.text for token in start.given)

    def _whole_prompt(self) -> dict[str, bool]:
        """Otherwise it drops the start of a long text. From 0.30 on, `shift` would reload the model."""
        return {"truncate": False} | ({} if self._uses_llama_server else {"shift": False})

    def _body(self, text: str, options: dict[str, Any]) -> dict[str, Any]:
        # Reasoning then stays in the text, with its tokens. The template has already asked for it.
        body = {"model": self.name, "prompt": text, "raw": True, "think": False}
        return body | self._whole_prompt() | {"options": options | NO_PENALTIES}

    async def _one_token(self, text: str, options: dict[str, Any], candidates: int = 1) -> Chunk:
        asked = {"stream": False, "logprobs": True, "top_logprobs": candidates}
        answer = await self.call(
            "api/generate", self._body(text, options | {"num_predict": 1}) | asked, Chunk
        )
        self._token_counts[text] = answer.prompt_eval_count or 0
        return answer

    async def _count(self, text: str) -> int:
        """How many tokens it reads for a text. It has no route that only tokenizes."""
        if text not in self._token_counts:
            await self._one_token(text, {})
        return self._token_counts[text]

    async def _version(self) -> tuple[int, ...]:
        stated = await self._get("api/version", Version)
        return tuple(map(int, re.findall(r"[0-9]{1,9}", stated.version)[:2])) if stated else ()

    async def _get(self, route: str, shape: type) -> Any:
        """None if a proxy in front of it leaves the route out."""
        try:
            return await self.connection.call(f"{self.connection.root}/{route}", None, shape)
        except ServerFailed as error:
            if error.code != "server_not_found":
                raise
            return None

    async def _render(self, params: Params) -> str:
        """A prefill is rendered as the message that it is, and whatever closes that message is cut off."""
        chat = chat_of(params)
        messages = list(map(_in_its_shape, chat["messages"]))
        variables = chat.pop("chat_template_kwargs", {})
        if variables:
            is_on = variables.get("enable_thinking", True)
            chat["think"] = is_on and variables.get("reasoning_effort", True)

        async def rendered(messages: list[dict[str, Any]]) -> str:
            # A server that ignores the request to only render must not write a whole answer.
            asked = {"stream": False, "_debug_render_only": True, "options": {"num_predict": 1}}
            body = chat | self._whole_prompt() | asked | {"messages": messages}
            return (await self.call("api/chat", body, Rendered)).debug_info.rendered_template

        if not is_prefilled(params):
            text = await rendered(messages)
            if closes_reply(params) and text.rstrip().endswith(messages[-1]["content"].rstrip()):
                raise self.connection.failure(CANNOT_CLOSE, "server_refused")
            return text
        *earlier, last = messages
        marked = await rendered([*earlier, last | {"content": last["content"] + END_OF_PREFILL}])
        text, found, _ = marked.rpartition(END_OF_PREFILL)
        # A template that has no place for the message leaves it out.
        return text if found else await rendered(earlier) + str(last["content"])

    async def _without_added_start(self, text: str) -> str:
        """From 0.30 on, a raw prompt keeps the template's start token, and the tokenizer adds another."""
        if not self._uses_llama_server or not (found := _LEADING_MARKER.match(text)):
            return text
        marker = found[0]
        if (key := (self.connection.root, self.name, marker)) not in _is_added_again:
            _is_added_again[key] = await self._count(marker) == 2 and marker == await self._start_token()
        return text.removeprefix(marker) if _is_added_again[key] else text

    async def _start_token(self) -> str | None:
        known = (await self.call("api/show", {"verbose": True}, Shown)).model_info
        return dict(enumerate(known.tokens or ())).get(-1 if known.start_id is None else known.start_id)

    async def _room(self, text: str, wanted: int) -> int:
        """How many tokens to ask for, so that the context never fills and loses its start."""
        if not self._uses_llama_server or wanted == 1:
            return wanted
        context = await self._context()
        # A token is at least a byte, and one more may be the start token.
        if context is not None and len(text.encode()) + 1 + wanted <= context:
            return wanted
        count = await self._count(text)
        context = context or await self._context()
        return wanted if context is None else max(1, min(wanted, context - count))

    async def _context(self) -> int | None:
        """It is known only while the model is loaded."""
        running = await self._get("api/ps", Running) or Running()
        names = (self.name.lower(), f"{self.name}:latest".lower())
        return next((one.context_length for one in running.models if one.name.lower() in names), None)

    async def _check_count(self, start: Start, entries: list[Entry], last: Chunk) -> None:
        """Tokens that were drawn and not sent were either merged into a step, or left out of the text."""
        if last.eval_count is None:
            return
        # The token that ends a text is counted too.
        drawn = last.eval_count - (last.done_reason == "stop")
        if drawn <= len(entries):
            start.merged.clear()
            return
        spelled = len(entries)
        if start.merged and last.prompt_eval_count:
            whole = self._text_of(start) + "".join(entry.token for entry in entries)
            # A text that fills the context is refused, and then its tokens cannot be counted.
            with suppress(ServerFailed):
                spelled = await self._count(whole) - last.prompt_eval_count
        start.lost_tokens = max(0, drawn - spelled)


def _may_be_merged(chosen: Entry) -> bool:
    """A merged step has the whole text, and the number and the candidates of its last part."""
    twins = [other.token for other in chosen.top_logprobs or () if other.logprob == chosen.logprob]
    return chosen.token not in twins if twins else not chosen.token.isascii() and LOST not in chosen.token


def _in_its_shape(message: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments are an object here, and a string for OpenAI."""
    for function in map(function_of, message.get("tool_calls", ())):
        with suppress(KeyError, TypeError, ValueError):
            function["arguments"] = json.loads(function["arguments"])
    names = {"reasoning_content": "thinking", "name": "tool_name"}
    return {names.get(key, key): value for key, value in message.items()}
