"""llama.cpp's own `/completion`, whole or streamed."""

from collections.abc import Iterator

from msgspec import Struct

from inference.format.readers.response import Entry, ParsedResponse, Reader, log
from inference.format.trace import Index


class OldCandidate(Struct, gc=False):
    tok_str: str = ""
    prob: float | None = None


class Scored(Entry, gc=False):
    # Builds from before 2025 give these two instead, and no number for a token outside the list.
    content: str = ""
    probs: list[OldCandidate] | None = None


class Response(Struct):
    completion_probabilities: list[Scored] | None = None
    content: str = ""
    index: Index = 0
    stop: bool = True
    stop_type: str | None = None
    model: str | None = None
    tokens_predicted: int | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    parsed = ParsedResponse(
        source="llama.cpp",
        text=[response.content],
        choice=response.index,
        is_last=response.stop,
        model=response.model,
        finish=response.stop_type,
        token_count=response.tokens_predicted,
    )
    yield parsed.take(list(map(_entry, response.completion_probabilities or ())))


def _entry(scored: Scored) -> Entry:
    if not scored.content:
        return scored
    listed = [Entry(other.tok_str, log(other.prob)) for other in scored.probs or ()]
    logprob = next((other.logprob for other in listed if other.token == scored.content), None)
    return Entry(scored.content, logprob, top_logprobs=listed)


READER = Reader(
    ("completion_probabilities", "stop"),
    Response,
    read,
    'Add "n_probs": 5 to the request.',
    lambda record: "completion_probabilities" in record.fields or record.holds("content", b'"'),
)
