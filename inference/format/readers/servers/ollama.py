"""Ollama's `/api/chat` and `/api/generate`. Streamed, each line is a piece of one response."""

from collections.abc import Iterator

from msgspec import Struct, field

from inference.format.readers.response import CallPiece, Entry, ParsedResponse, Reader, parse_time


class Message(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[CallPiece] | None = None


class Response(Struct):
    logprobs: list[Entry] | None = None
    message: Message = field(default_factory=Message)
    response: str | None = None
    thinking: str | None = None
    done: bool | None = True
    done_reason: str | None = None
    model: str | None = None
    created_at: str | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    yield ParsedResponse(
        source="Ollama",
        text=[response.message.content or response.response or ""],
        reasoning=[response.message.thinking or response.thinking or ""],
        calls=response.message.tool_calls or [],
        is_last=response.done is not False,
        model=response.model,
        finish=response.done_reason,
        created=parse_time(response.created_at),
    ).take(response.logprobs)


READER = Reader(
    ("done",),
    Response,
    read,
    'Add "logprobs": true and "top_logprobs": 5 to the request.',
    lambda record: record.holds("message", b"{") or record.holds("response", b'"'),
)
