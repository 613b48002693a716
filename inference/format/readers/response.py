"""What every reader of a server's response fills in. `assembly` makes a trace of it."""

import math
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from inference.format.readers.limits import MAX_TOKENS, check_count
from inference.format.readers.records import Record
from inference.format.readers.request import NO_REQUEST, RequestInfo
from inference.format.trace import FinishReason, Index, Rank, ToolCall

T = TypeVar("T")
# Go and protobuf write bytes in base64.
Bytes = list[Annotated[int, Meta(ge=0, le=255)]] | bytes

AFTER_SAMPLING = "These probabilities were taken after the sampler's filters."
_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "complete", "completed"), "eos"),
    **dict.fromkeys(("stop_sequence", "word"), "stop"),
    **dict.fromkeys(("length", "limit", "max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("content_filter", "error_toxic", "safety", "recitation"), "content_filter"),
    **dict.fromkeys(("blocklist", "prohibited_content", "spii"), "content_filter"),
    **dict.fromkeys(("abort", "aborted", "cancelled", "user_cancel"), "abort"),
    **dict.fromkeys(("error", "failed", "timeout", "malformed_function_call"), "error"),
    "insufficient_system_resource": "error",
}


class Entry(Struct, gc=False):
    """A token with its log-probability, in the shape that OpenAI gave it and most servers copy."""

    token: str = ""
    logprob: float | None = None
    bytes: Bytes | None = None
    top_logprobs: "list[Entry] | None" = None
    id: Index | None = None
    rank: Rank | None = None
    special: bool = False
    # Other names for the same, which `take` moves over: llama.cpp's with `post_sampling_probs`,
    # and that of JavaScript's SDKs.
    prob: float | None = None
    top_probs: "list[Entry] | None" = None
    topLogprobs: "list[Entry] | None" = None


class Function(Struct):
    name: str | None = None
    # JSON text, or a piece of it in a stream. Ollama gives the object itself, and so does Gemini, as `args`.
    arguments: Any = None
    args: Any = None


class CallPiece(Struct):
    """A tool call in OpenAI's shape. In a stream, the pieces with one `index` make one call."""

    function: Function = msgspec.field(default_factory=Function)
    id: str | None = None
    index: Index | None = None


@dataclass(slots=True)
class ParsedResponse:
    """One choice of a response, or one piece of it if the response was streamed."""

    source: str
    # Lists, so that a long stream is joined once.
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    prompt_entries: list[Entry] = field(default_factory=list)
    calls: list[CallPiece] = field(default_factory=list)
    # Pieces with the same key and choice belong together, up to the one that is the last.
    key: Hashable = None
    # None for a piece that only counts the tokens of all the choices.
    choice: int | None = 0
    # None where the piece does not say: it is then whole, unless it came in an event stream.
    is_last: bool | None = True
    # This piece says again all that came before it.
    repeats: bool = False
    # A completion, as against a chat: its tokens or its text may begin with the prompt.
    may_echo: bool = False
    # The server adds the chosen token to the alternatives even when it is not among the likeliest.
    appends_chosen: bool = False
    request: RequestInfo = NO_REQUEST
    model: str | None = None
    title: str | None = None
    finish: str | None = None
    created: datetime | None = None
    # As the server counted them.
    prompt_count: int | None = None
    token_count: int | None = None
    warnings: list[str] = field(default_factory=list)
    # Of a call that failed, and so has no answer: the server's message.
    error: str | None = None

    def take(self, entries: list[Entry] | None) -> "ParsedResponse":
        """Add entries as a file has them."""
        for entry in entries or ():
            entry.top_logprobs = entry.top_logprobs or entry.top_probs or entry.topLogprobs
            for one in entry.top_logprobs or ():
                # A large file spells each word of a vocabulary many times.
                one.token = sys.intern(one.token)
            if entry.prob is not None and entry.logprob is None:
                for one in (entry, *(entry.top_logprobs or ())):
                    one.logprob = log(one.prob)
            if entry.top_probs is not None and AFTER_SAMPLING not in self.warnings:
                self.warnings.append(AFTER_SAMPLING)
            self.entries.append(entry)
        return self

    def beside(self, tokens: Sequence[object], values: Sequence[T] | None, name: str) -> Sequence[T | None]:
        """A list with a value for each token. If its length is wrong, no value can be told to its token."""
        check_count(len(tokens), MAX_TOKENS, "tokens")
        if values and len(values) != len(tokens):
            self.warnings.append(
                f"There are {len(tokens)} tokens but {len(values)} {name}, which were left out."
            )
        return values if values and len(values) == len(tokens) else [None] * len(tokens)

    def extend(self, piece: "ParsedResponse") -> None:
        if piece.entries and not self.entries:
            self.source, self.may_echo, self.appends_chosen = (
                piece.source,
                piece.may_echo,
                piece.appends_chosen,
            )
        if not piece.repeats:
            self.entries += piece.entries
            self.text += piece.text
        elif len(piece.entries) > len(self.entries) or not self.entries:
            self.entries, self.text = piece.entries, piece.text or self.text
        self.calls[0 if piece.repeats else len(self.calls) :] = piece.calls
        self.reasoning += piece.reasoning
        self.warnings += piece.warnings
        self.request = piece.request.filled_from(self.request)
        for name in ("prompt_entries", "model", "finish", "created", "prompt_count", "token_count"):
            setattr(self, name, getattr(piece, name) or getattr(self, name))

    @property
    def is_scored(self) -> bool:
        return any(entry.logprob is not None for entry in self.entries or self.prompt_entries)

    @property
    def has_content(self) -> bool:
        return any(self.text) or any(self.reasoning) or bool(self.calls)

    @property
    def finish_reason(self) -> FinishReason | None:
        """Ollama and Gemini report a plain stop after a tool call."""
        reason = _FINISH_REASONS.get((self.finish or "").lower())
        return "tool_calls" if self.calls and reason == "eos" else reason

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        calls: list[list[CallPiece]] = []
        latest: dict[int | None, list[CallPiece]] = {}
        for piece in self.calls:
            # Only a call's first piece has its name.
            if piece.function.name or piece.index not in latest:
                latest[piece.index] = []
                calls.append(latest[piece.index])
            latest[piece.index].append(piece)
        return tuple(
            ToolCall(pieces[0].function.name or "", "".join(map(_arguments, pieces)), pieces[0].id)
            for pieces in calls
        )


def _arguments(piece: CallPiece) -> str:
    given = piece.function.args if piece.function.arguments is None else piece.function.arguments
    return (given or "") if isinstance(given, str | None) else msgspec.json.encode(given).decode()


@dataclass(frozen=True, eq=False)
class Reader:
    """One shape of response. An object that has one of `keys`, and passes `accepts`, may be of it.

    `read` takes a whole response, or one chunk of a stream, as a `shape`. It knows nothing of files.
    """

    keys: tuple[str, ...]
    shape: Any
    read: Callable[[Any], Iterable[ParsedResponse]]
    how_to_ask: str
    accepts: Callable[[Record], bool] = lambda record: True
    # Events repeat one another's tokens, so one that gives none must not be searched for them.
    is_event: bool = False


def id_label(token_id: int | None) -> str:
    """vLLM's spelling of a token that was given without its text."""
    return f"token_id:{token_id}"


def log(prob: float | None) -> float | None:
    return math.log(prob) if prob and prob > 0 else None


def parse_time(stated: float | str | None) -> datetime | None:
    """A time given in Unix seconds or in ISO form. One that makes no sense is unknown."""
    try:
        if isinstance(stated, str):
            found = datetime.fromisoformat(stated)
            return found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC)
        return datetime.fromtimestamp(stated, UTC) if stated else None
    except (ValueError, OverflowError, OSError):
        return None
