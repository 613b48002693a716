"""One attention head's full matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from inference import fields
from inference.errors import check_index
from inference.format.trace import ModelShape, Probability, Trace
from inference.questions.base import (
    BaseQuestion,
    Dimensions,
    Sequence,
    check_size,
)
from inference.requests import Limits


class HeadMatrix(Struct, frozen=True):
    """`matrix` is [query][key] over all positions."""

    tokens: list[str]
    matrix: list[list[Probability]]


@dataclass(frozen=True)
class AttentionQuery:
    """Read one head's attention matrix, over all positions."""

    layer: int = fields.declare(fields.Index("Counted from 0."))
    head: int = fields.declare(fields.Index("Counted from 0."))


class AttentionQuestion(BaseQuestion, frozen=True, tag="attention"):
    answer_type = HeadMatrix
    capability = "attention"
    computed_by = "inference.probes.attention:head_matrix"
    query_type = AttentionQuery
    layer: int
    head: int

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("layer", self.layer, shape.num_layers)
        check_index("head", self.head, shape.num_heads)
        check_size("head", len(self.sequence.ids) ** 2, limits, "Use a shorter text.")

    @classmethod
    def from_query(cls, query: AttentionQuery, *traces: Trace) -> Self:
        return cls(Sequence.of(*traces), query.layer, query.head)

    def to_query(self) -> AttentionQuery:
        return AttentionQuery(self.layer, self.head)

    def dimensions(self, answer: HeadMatrix, shape: ModelShape) -> Iterator[Dimensions]:
        length = len(self.sequence.ids)
        yield Dimensions("An attention matrix", answer.matrix, (length, length))
        yield Dimensions("An attention matrix's tokens", answer.tokens, (length,))
