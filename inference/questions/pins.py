"""Pinned tokens: the exact probability and rank of any tokens, at every position or at every layer."""

from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from inference import fields
from inference.errors import InvalidInput, check_index
from inference.format.trace import Hex, Index, ModelShape, Rank, Trace
from inference.questions.base import BaseQuestion, Sequence, explained_position
from inference.requests import Limits

MAX_PINS = 16
_TOKEN_IDS = fields.Indices(f"The tokens to read, {MAX_PINS} at most.")


class Pin(Struct, frozen=True):
    token_id: Index
    token: str
    bytes: Hex | None
    logprobs: list[float]
    ranks: list[Rank]


class PinsByPosition(Struct, frozen=True):
    """On the `model` basis. Entry 0 of a list is for position 1, as nothing predicts the first token."""

    pins: list[Pin]


class PinsByLayer(Struct, frozen=True):
    """Through the logit lens. A list has an entry for every layer, probed or not."""

    pins: list[Pin]


@dataclass(frozen=True)
class PinsQuery:
    """Read the probability and rank that any tokens had at every position, however unlikely."""

    token_ids: tuple[int, ...] = fields.declare(_TOKEN_IDS)


@dataclass(frozen=True)
class PinnedLensQuery:
    """Read the probability and rank that any tokens have after each layer, at one position."""

    token_ids: tuple[int, ...] = fields.declare(_TOKEN_IDS)
    step: int | None = fields.declare(fields.Index("The step at which to read them."), None)
    token: int | None = fields.declare(fields.Index("In place of step: a position."), None)


class PinsQuestion(BaseQuestion, frozen=True, tag="pins"):
    answer_type = PinsByPosition
    capability = "probabilities"
    computed_by = "inference.probes.probabilities:pins"
    query_type = PinsQuery
    token_ids: list[int]

    def check(self, shape: ModelShape, limits: Limits) -> None:
        _check_pins(self.token_ids, shape)

    @classmethod
    def from_query(cls, query: PinsQuery, *traces: Trace) -> Self:
        return cls(Sequence.of(*traces), list(query.token_ids))


class PinnedLensQuestion(BaseQuestion, frozen=True, tag="pinned_lens"):
    """What each layer makes of `token_ids` as the token that follows `position`."""

    answer_type = PinsByLayer
    capability = "logit_lens"
    computed_by = "inference.probes.lens:pins"
    query_type = PinnedLensQuery
    token_ids: list[int]
    position: int
    final_norm: bool

    def check(self, shape: ModelShape, limits: Limits) -> None:
        _check_pins(self.token_ids, shape)
        check_index("position", self.position, len(self.sequence.ids))

    @classmethod
    def from_query(cls, query: PinnedLensQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence, params = Sequence.of(trace), trace.info.params
        position = explained_position(trace, query.step, query.token) - 1
        return cls(sequence, list(query.token_ids), position, params is None or params.lens_final_norm)


def _check_pins(token_ids: list[int], shape: ModelShape) -> None:
    if len(token_ids) > MAX_PINS:
        message = f"token_ids must list at most {MAX_PINS} tokens; found {len(token_ids)}."
        raise InvalidInput.of("token_ids", message)
    for token_id in token_ids:
        check_index("token_ids", token_id, shape.vocab_size)
