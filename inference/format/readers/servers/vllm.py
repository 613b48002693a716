"""vLLM's offline `RequestOutput`, and the `prompt_logprobs` that its server adds to OpenAI's shapes."""

from collections.abc import Iterator

from msgspec import Struct

from inference.format.readers.prompts import unknown_token
from inference.format.readers.response import Entry, ParsedResponse, Reader, id_label
from inference.format.trace import Index, Rank


class Scored(Struct, gc=False):
    logprob: float | None = None
    rank: Rank | None = None
    decoded_token: str | None = None


# The likeliest tokens at a position and the one that stands there, by id. A prompt's first has null.
Position = dict[Index, Scored] | None


class Output(Struct):
    index: Index | None = None
    text: str = ""
    token_ids: list[Index] | None = None
    logprobs: list[Position] | None = None
    finish_reason: str | None = None


class Response(Struct):
    outputs: list[Output] | None = None
    prompt_token_ids: list[Index] | None = None
    prompt_logprobs: list[Position] | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    for place, output in enumerate(response.outputs or ()):
        choice = place if output.index is None else output.index
        parsed = ParsedResponse("vLLM", [output.text], choice=choice, finish=output.finish_reason)
        parsed.entries = read_positions(parsed, output.logprobs, output.token_ids)
        parsed.prompt_entries = read_positions(parsed, response.prompt_logprobs, response.prompt_token_ids)
        yield parsed


def read_positions(
    parsed: ParsedResponse, positions: list[Position] | None, ids: list[int] | None
) -> list[Entry]:
    """Saving may reorder a map's keys, so their order is never taken to say which token stands there."""
    if not positions:
        return []
    # How many were asked for, at most: a token whose rank is past its list's length came on top of them.
    asked = min((len(p) - any((s.rank or 0) > len(p) for s in p.values()) for p in positions if p), default=0)
    stated = parsed.beside(positions, ids, "token ids")
    return [
        _entry(position or {}, token_id, asked) for position, token_id in zip(positions, stated, strict=True)
    ]


def _entry(position: dict[int, Scored], token_id: int | None, asked: int) -> Entry:
    listed = [
        Entry(
            id_label(other) if s.decoded_token is None else s.decoded_token, s.logprob, id=other, rank=s.rank
        )
        for other, s in sorted(position.items(), key=lambda item: (item[1].rank or 0, item[0]))
    ]
    if token_id is not None:
        own = [entry for entry in listed if entry.id == token_id]
    else:
        own = listed if len(listed) == 1 else [entry for entry in listed if (entry.rank or 0) > asked]
    if len(own) != 1:
        return unknown_token(token_id, listed)
    return Entry(own[0].token, own[0].logprob, top_logprobs=listed, id=own[0].id, rank=own[0].rank)


READER = Reader(
    ("outputs",),
    Response,
    read,
    "Pass logprobs=5 to SamplingParams.",
    lambda record: (
        record.holds("outputs", b"[")
        and (b'"token_ids"' in bytes(record.fields["outputs"]) or "prompt_token_ids" in record.fields)
    ),
)
