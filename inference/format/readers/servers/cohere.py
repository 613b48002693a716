"""Cohere's `/v2/chat`, whole or streamed."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from inference.format.readers.conversation import text_of
from inference.format.readers.records import Record
from inference.format.readers.response import CallPiece, Entry, ParsedResponse, Reader
from inference.format.trace import Index

_EVENT = re.compile(rb'"(?:message|content|citation|tool-call|tool-plan)-(?:start|delta|end)"')
_SHARED_TEXT = "Cohere gave one text for several tokens. It is shown on the last of them."


class Chunk(Struct, gc=False):
    """A stretch of text, and the tokens that it was decoded from."""

    text: str | None = None
    token_ids: list[Index | None] | None = None
    logprobs: list[float | None] | None = None


class Message(Struct):
    content: Any = None
    # An event of a stream has one piece, not in a list.
    tool_calls: list[CallPiece] | CallPiece | None = None


class Response(Struct):
    message: Message = field(default_factory=Message)
    finish_reason: str | None = None
    logprobs: list[Chunk] | None = None


class Event(Struct):
    type: str = ""
    delta: Response = field(default_factory=Response)
    logprobs: Chunk | list[Chunk] | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    parsed = ParsedResponse("Cohere", [text_of(response.message.content)], finish=response.finish_reason)
    calls = response.message.tool_calls or []
    parsed.calls = calls if isinstance(calls, list) else [calls]
    for chunk in response.logprobs or ():
        ids = chunk.token_ids or [None] * len(chunk.logprobs or [None])
        scores = parsed.beside(ids, chunk.logprobs, "logprobs")
        parsed.entries += [Entry("", score, id=token_id) for token_id, score in zip(ids, scores, strict=True)]
        parsed.entries[-1].token = chunk.text or ""
        if len(ids) > 1:
            parsed.warnings.append(_SHARED_TEXT)
    yield parsed


def read_event(event: Event) -> Iterator[ParsedResponse]:
    chunks = [event.logprobs] if isinstance(event.logprobs, Chunk) else event.logprobs
    for parsed in read(Response(event.delta.message, event.delta.finish_reason, chunks)):
        parsed.is_last = event.type == "message-end"
        yield parsed


def _is_whole(record: Record) -> bool:
    """One of OpenAI's choices, saved alone, has the same two keys."""
    return "message" in record.fields and "index" not in record.fields and not record.holds("logprobs", b"{")


def _is_event(record: Record) -> bool:
    return bool(_EVENT.match(record.fields["type"]))


_ADVICE = 'Add "logprobs": true to the request.'
READERS = (
    Reader(("finish_reason",), Response, read, _ADVICE, _is_whole),
    Reader(("type",), Event, read_event, _ADVICE, _is_event, is_event=True),
)
