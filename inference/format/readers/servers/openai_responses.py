"""OpenAI's Responses API, whole or streamed."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from inference.format.readers.request import RequestInfo
from inference.format.readers.response import CallPiece, Entry, Function, ParsedResponse, Reader, parse_time

SOURCE = "OpenAI Responses"
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Content(Struct):
    text: str | None = None
    logprobs: list[Entry] | None = None


class Item(Function):
    call_id: str | None = None
    type: str = "message"
    content: list[Content] | None = None


class Incomplete(Struct):
    reason: str | None = None


class Response(Struct):
    output: list[Item] | None = None
    created_at: float | str | None = None
    status: str | None = None
    incomplete_details: Incomplete | None = None
    # It repeats these of its request.
    model: Any = None
    instructions: Any = None
    tools: Any = None
    temperature: Any = None
    top_p: Any = None
    max_output_tokens: Any = None
    text: Any = None


class Event(Struct):
    type: str = ""
    response: Response | None = None
    delta: str = ""
    logprobs: list[Entry] | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    parts = [part for item in response.output or () if item.type == "message" for part in item.content or ()]
    yield ParsedResponse(
        source=SOURCE,
        text=[part.text or "" for part in parts],
        calls=[CallPiece(one, one.call_id) for one in response.output or () if one.type == "function_call"],
        request=RequestInfo.of(asdict(response)),
        created=parse_time(response.created_at),
        finish=response.incomplete_details.reason if response.incomplete_details else response.status,
    ).take([entry for part in parts for entry in part.logprobs or ()])


def read_event(event: Event) -> Iterator[ParsedResponse]:
    if event.type == "response.output_text.delta":
        yield ParsedResponse(SOURCE, [event.delta], is_last=False).take(event.logprobs)
    elif event.response is not None:
        # A token appears in four events. The closing one serves only if the deltas had fewer.
        for parsed in read(event.response):
            parsed.is_last, parsed.repeats = event.type in _LAST_EVENTS, True
            yield parsed


_ADVICE = 'Add "include": ["message.output_text.logprobs"] and "top_logprobs": 5 to the request.'
READERS = (
    Reader(("type",), Event, read_event, _ADVICE, lambda record: record.holds("type", b'"response.'), True),
    Reader(("output",), Response, read, _ADVICE, lambda record: record.holds("output", b"[")),
)
