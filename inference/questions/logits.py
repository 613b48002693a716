"""One whole row of logits, sorted, as the sampler gets it. From it a page can apply any sampler setting."""

from dataclasses import dataclass
from typing import Any, Self

from msgspec import UNSET, Struct, UnsetType

from inference import fields
from inference.errors import check_index
from inference.format.trace import Hex, Index, ModelShape, Probability, Trace
from inference.questions.base import BaseQuestion, Sequence, explained_position
from inference.requests import Limits


class PlacedToken(Struct, frozen=True):
    """`place` is in the sorted row, from 0. `model_logprob` is before any bias or penalty."""

    token_id: Index
    token: str
    bytes: Hex | None
    place: Index
    model_logprob: float


class SortedLogits(Struct, frozen=True, omit_defaults=True):
    """Every logit after the trace's bias and penalties, highest first, as its gap below the highest.

    `gaps` has those of the `leaders`. The running sum of `tail`, times `tail_unit`, gives all the others.
    `chosen` is the trace's own token. `token_ids` is the whole order, if `with_ids` asked for it.
    Under a schema only the legal tokens are listed, `allowed` is the model's probability of them all, and
    a `chosen` that is not legal has the place after the last.
    """

    leaders: list[PlacedToken]
    gaps: list[float]
    tail: list[Index]
    tail_unit: float
    chosen: PlacedToken
    token_ids: list[Index] | None = None
    allowed: Probability | None = None


class Adjustments(Struct, frozen=True):
    """The fields of `Params` that change logits before the temperature does."""

    logit_bias: dict[int, float] | None = None
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0


@dataclass(frozen=True)
class LogitsQuery:
    """Read the whole vocabulary's logits for one token, sorted, as the sampler gets them."""

    step: int | None = fields.declare(fields.Index("The step whose logits to read."), None)
    token: int | None = fields.declare(
        fields.Index("In place of step: a position. A prompt token gets no bias or penalty."), None
    )
    with_ids: bool = fields.declare(fields.Boolean("Also list every token's id, in the same order."), False)


class LogitsQuestion(BaseQuestion, frozen=True, tag="logits"):
    """The logits that predict the token at `position`, which follows `generated` steps."""

    answer_type = SortedLogits
    capability = "probabilities"
    computed_by = "inference.probes.logits:sorted_logits"
    query_type = LogitsQuery
    position: int
    generated: int
    adjustments: Adjustments
    with_ids: bool
    # Unset, it is not encoded, so the answers that were kept without it keep their keys.
    response_format: dict[str, Any] | UnsetType = UNSET

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("position", self.position, len(self.sequence.ids))

    @classmethod
    def from_query(cls, query: LogitsQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence, params = Sequence.of(trace), trace.info.params
        position = explained_position(trace, query.step, query.token)
        step = position - len(trace.prompt_tokens)
        if step < 0 or params is None:
            return cls(sequence, position, 0, Adjustments(), query.with_ids)
        adjustments = Adjustments(*(getattr(params, name) for name in Adjustments.__struct_fields__))
        response_format = dict(params.response_format) if params.response_format else UNSET
        return cls(sequence, position, step, adjustments, query.with_ids, response_format)
