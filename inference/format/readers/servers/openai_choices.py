"""OpenAI chat and legacy completions, whole or streamed, and the many servers that copy them.

Such servers mix the two styles, so the shape of `logprobs` decides, whatever `object` says.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from inference.format.readers.conversation import text_of
from inference.format.readers.records import Record
from inference.format.readers.response import CallPiece, Entry, Function, ParsedResponse, Reader, parse_time
from inference.format.readers.servers.vllm import Position, read_positions
from inference.format.trace import Index

Alternatives = dict[str, float | None] | list[Entry | tuple[str, float | None]] | None
CHAT = "OpenAI chat"
_OBJECTS_OR_NOTHING = re.compile(rb"\[\s*[{\]]|null")


class Logprobs(Struct):
    reasoning_content: list[Entry] | None = None
    content: list[Entry] | None = None
    refusal: list[Entry] | None = None
    # The legacy style: parallel lists.
    tokens: list[str | None] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[Alternatives] | None = None
    token_ids: list[Index | None] | None = None


class Call(Struct):
    """Inspect has the function's name where OpenAI has an object, and the arguments beside it."""

    function: Function | str = ""
    arguments: Any = None
    id: str | None = None
    index: Index | None = None

    @property
    def piece(self) -> CallPiece:
        function = (
            Function(self.function, self.arguments) if isinstance(self.function, str) else self.function
        )
        return CallPiece(function, self.id, self.index)


class Message(Struct):
    content: Any = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    token_id: Index | None = None
    tool_calls: list[Call] | None = None
    function_call: Function | None = None

    @property
    def calls(self) -> list[CallPiece]:
        legacy = [CallPiece(self.function_call)] if self.function_call else []
        return [call.piece for call in self.tool_calls or ()] or legacy


class Answer(Struct):
    index: Index | None = None
    # Together streams a bare number, with the token's id in `delta` and its alternatives beside it.
    logprobs: Logprobs | list[Entry] | float | None = None
    top_logprobs: Alternatives = None
    message: Message | None = None
    delta: Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    # Inspect's name for it. vLLM has both, and the stop string here.
    stop_reason: Any = None
    token_ids: list[Index | None] | None = None
    prompt_logprobs: list[Position] | None = None
    prompt_token_ids: list[Index] | None = None


class Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Response(Struct):
    choices: list[Answer] | None = None
    id: str | int | None = None
    model: str | None = None
    created: float | str | None = None
    usage: Usage | None = None
    prompt_logprobs: list[Position] | None = None
    prompt_token_ids: list[Index] | None = None
    # Together echoes the prompt here, in the shape of a choice.
    prompt: list[Answer] | str | None = None


class LangChainMessage(Struct):
    content: Any = None
    type: str = ""
    id: str | None = None
    response_metadata: "LangChainMetadata" = field(default_factory=lambda: LangChainMetadata())


class LangChainMetadata(Answer):
    model_name: str | None = None
    token_usage: Usage | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    usage = response.usage or Usage()
    for place, answer in enumerate(response.choices or [Answer()]):
        message = answer.message or answer.delta or Message()
        is_whole = bool(answer.finish_reason or (answer.message and not answer.delta))
        parsed = ParsedResponse(
            source=CHAT,
            text=[text_of(answer.text or message.content) + text_of(message.refusal)],
            reasoning=[text_of(message.reasoning_content or message.reasoning)],
            calls=message.calls,
            key=response.id,
            choice=(place if answer.index is None else answer.index) if response.choices else None,
            is_last=is_whole or (None if answer.delta is None and response.id is None else False),
            model=response.model,
            finish=answer.finish_reason or text_of(answer.stop_reason) or None,
            created=parse_time(response.created),
            prompt_count=usage.prompt_tokens,
            token_count=usage.completion_tokens,
        )
        _add_entries(parsed, answer)
        if positions := answer.prompt_logprobs or response.prompt_logprobs:
            ids = answer.prompt_token_ids or response.prompt_token_ids
            parsed.prompt_entries = read_positions(parsed, positions, ids)
        elif isinstance(response.prompt, list) and len(response.prompt) == 1:
            (echo,) = read(Response(response.prompt))
            parsed.prompt_entries = echo.entries
        yield parsed


def _add_entries(parsed: ParsedResponse, answer: Answer) -> None:
    logprobs, ids = answer.logprobs, answer.token_ids
    if isinstance(logprobs, float):
        token, token_id = parsed.text[0] or parsed.reasoning[0], (answer.delta or Message()).token_id
        if token or token_id is not None:
            parsed.entries = [Entry(token, logprobs, None, _alternatives(answer.top_logprobs), token_id)]
        parsed.appends_chosen = True
    elif not isinstance(logprobs, Logprobs):
        parsed.take(logprobs)
    elif tokens := logprobs.tokens:
        parsed.source, parsed.appends_chosen, ids = "OpenAI completions", True, ids or logprobs.token_ids
        parsed.may_echo = answer.message is None and answer.delta is None
        scores = parsed.beside(tokens, logprobs.token_logprobs, "token_logprobs")
        listed = map(_alternatives, parsed.beside(tokens, logprobs.top_logprobs, "top_logprobs"))
        parsed.entries = [
            Entry(t or "", s, None, top) for t, s, top in zip(tokens, scores, listed, strict=True)
        ]
    else:
        parsed.take(logprobs.reasoning_content).take(logprobs.content).take(logprobs.refusal)
    if ids and len(ids) == len(parsed.entries):
        for entry, stated_id in zip(parsed.entries, ids, strict=True):
            entry.id = stated_id


def _alternatives(listed: Alternatives) -> list[Entry]:
    # Sorted, since the order of a map's keys does not survive saving and so means nothing.
    pairs = sorted(listed.items(), key=lambda p: (-(p[1] or 0), p[0])) if isinstance(listed, dict) else listed
    return [pair if isinstance(pair, Entry) else Entry(*pair) for pair in pairs or ()]


def _read_langchain(message: LangChainMessage) -> Iterator[ParsedResponse]:
    answer = message.response_metadata
    answer.text = text_of(message.content)
    for parsed in read(Response([answer], message.id, answer.model_name, usage=answer.token_usage)):
        parsed.is_last, parsed.may_echo = (
            bool(answer.finish_reason) or not message.type.endswith("Chunk"),
            False,
        )
        yield parsed


def _has_logprobs(record: Record) -> bool:
    """A request has the key too, with a number or a flag."""
    return (
        record.holds("logprobs", b"{") or record.holds("logprobs", b"[") or "finish_reason" in record.fields
    )


def _is_logprobs(record: Record) -> bool:
    lists = (record.fields[name] for name in ("content", "refusal") if record.holds(name, b"["))
    return "token_logprobs" in record.fields or any(b'"logprob"' in bytes(json) for json in lists)


_ADVICE = 'Add "logprobs": true and "top_logprobs": 5 to a chat request, or "logprobs": 5 to a legacy one.'
READER = Reader(
    ("choices",),
    Response,
    read,
    _ADVICE,
    lambda record: bool(_OBJECTS_OR_NOTHING.match(record.fields["choices"])),
)
# People also save only a part: a choice, its `logprobs`, the list of entries, or an entry on each line.
PART_READERS = (
    Reader(("response_metadata",), LangChainMessage, _read_langchain, _ADVICE),
    Reader(("logprobs",), Answer, lambda answer: read(Response([answer])), _ADVICE, _has_logprobs),
    Reader(
        ("token_logprobs", "content", "refusal"),
        Logprobs,
        lambda logprobs: read(Response([Answer(logprobs=logprobs)])),
        _ADVICE,
        _is_logprobs,
    ),
)
ENTRIES_READER = Reader((), list[Entry], lambda entries: [ParsedResponse(CHAT).take(entries)], _ADVICE)
ENTRY_READER = Reader((), Entry, lambda entry: [ParsedResponse(CHAT, is_last=False).take([entry])], _ADVICE)
