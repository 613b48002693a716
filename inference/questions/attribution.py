"""Direct logit attribution: each head's and MLP's share in one token's logit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from inference import fields
from inference.errors import check_index
from inference.format.trace import Index, ModelShape, Trace
from inference.questions.base import (
    BaseQuestion,
    Dimensions,
    Sequence,
    explained_position,
)
from inference.requests import Limits


class Shares(Struct, frozen=True, omit_defaults=True):
    """`heads` is [layer][head]. The parts sum to `total`.

    In a hybrid model, a layer with no attention has zeros in `heads`, and its own share in `mixers`.
    `edits` is what the trace's edits wrote to the stream themselves, such as a steering vector.
    """

    total: float
    embedding: float
    heads: list[list[float]]
    mlps: list[float]
    rest: float
    mixers: dict[Index, float] = {}
    edits: float | None = None


@dataclass(frozen=True)
class AttributionQuery:
    """Read each head's and MLP's share in a token's logit."""

    step: int | None = fields.declare(fields.Index("The step to explain."), None)
    token: int | None = fields.declare(
        fields.Index("In place of step: a position, so that a prompt token can be explained."), None
    )
    versus_token_id: int | None = fields.declare(
        fields.Index("Explain the lead over this token, not over the mean logit."), None
    )


class AttributionQuestion(BaseQuestion, frozen=True, tag="attribution"):
    """What pushed the prediction at `position` toward `token_id`."""

    answer_type = Shares
    capability = "attribution"
    computed_by = "inference.probes.attribution:shares"
    query_type = AttributionQuery
    position: int
    token_id: int
    versus_token_id: int | None = None

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("position", self.position, len(self.sequence.ids))
        check_index("token_id", self.token_id, shape.vocab_size)
        if self.versus_token_id is not None:
            check_index("versus_token_id", self.versus_token_id, shape.vocab_size)

    @classmethod
    def from_query(cls, query: AttributionQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence = Sequence.of(trace)
        token = explained_position(trace, query.step, query.token)
        return cls(sequence, token - 1, sequence.ids[token], query.versus_token_id)

    def to_query(self) -> AttributionQuery:
        return AttributionQuery(token=self.position + 1, versus_token_id=self.versus_token_id)

    def dimensions(self, answer: Shares, shape: ModelShape) -> Iterator[Dimensions]:
        yield Dimensions("An attribution's heads", answer.heads, (shape.num_layers, shape.num_heads))
        yield Dimensions("An attribution's MLPs", answer.mlps, (shape.num_layers,))
