"""Text Generation Inference's `/generate` and `/generate_stream`."""

from collections.abc import Iterator

from msgspec import Struct

from inference.format.readers.records import Record
from inference.format.readers.request import RequestInfo
from inference.format.readers.response import Entry, ParsedResponse, Reader
from inference.format.trace import Index


class Scored(Struct, gc=False):
    text: str = ""
    id: Index | None = None
    logprob: float | None = None
    special: bool = False


class Details(Struct):
    tokens: list[Scored] | None = None
    prefill: list[Scored] | None = None
    top_tokens: list[list[Scored] | None] | None = None
    finish_reason: str | None = None
    seed: int | None = None
    generated_tokens: int | None = None
    # With `best_of`: the sequences that lost, each with its own text.
    best_of_sequences: "list[Details] | None" = None
    generated_text: str | None = None


class Response(Struct):
    generated_text: str | None = None
    details: Details | None = None
    # An event of a stream has one token; the last also has the text and the details.
    token: Scored | None = None
    top_tokens: list[Scored] | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    details = response.details or Details()
    parsed = _parsed(details, response.generated_text)
    if response.token is not None:
        parsed.entries = [_entry(response.token, response.top_tokens)]
        parsed.is_last = response.generated_text is not None or response.details is not None
    yield parsed
    for choice, other in enumerate(details.best_of_sequences or (), start=1):
        yield _parsed(other, other.generated_text, choice)


def _parsed(details: Details, text: str | None, choice: int = 0) -> ParsedResponse:
    parsed = ParsedResponse(
        source="TGI",
        text=[text or ""],
        choice=choice,
        prompt_entries=[_entry(token) for token in details.prefill or ()],
        may_echo=True,
        finish=details.finish_reason,
        token_count=details.generated_tokens or len(details.tokens or ()),
    )
    if details.seed is not None:
        parsed.request = RequestInfo.of({"seed": details.seed})
    tokens = details.tokens or []
    parsed.entries = list(map(_entry, tokens, parsed.beside(tokens, details.top_tokens, "top_tokens")))
    return parsed


def _entry(token: Scored, alternatives: list[Scored] | None = None) -> Entry:
    listed = [_entry(other) for other in alternatives or ()]
    return Entry(token.text, token.logprob, top_logprobs=listed, id=token.id, special=token.special)


def _accepts(record: Record) -> bool:
    """`details` and `token` are common words, so they count only when they hold a token's numbers."""
    parts = (record.fields[name] for name in ("details", "token") if record.holds(name, b"{"))
    return "generated_text" in record.fields or any(b'"logprob"' in bytes(part) for part in parts)


READER = Reader(
    ("generated_text", "details", "token"),
    Response,
    read,
    'Add "details": true, "decoder_input_details": true and "top_n_tokens": 5 to "parameters".',
    _accepts,
)
