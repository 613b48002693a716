"""One attention head's matrix, whole or some of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from inference import fields
from inference.errors import InvalidInput, check_index
from inference.format.trace import Index, ModelShape, Probability, Trace
from inference.questions.base import (
    BaseQuestion,
    Dimensions,
    Sequence,
    check_size,
)
from inference.requests import Limits


class HeadMatrix(Struct, frozen=True, omit_defaults=True):
    """`matrix` is [query - start][key]. Its keys, like `tokens`, are all of the positions."""

    tokens: list[str]
    matrix: list[list[Probability]]
    start: Index = 0


@dataclass(frozen=True)
class AttentionQuery:
    """Read one head's attention matrix, or some of its rows."""

    layer: int = fields.declare(fields.Index("Counted from 0."))
    head: int = fields.declare(fields.Index("Counted from 0."))
    start: int | None = fields.declare(fields.Index("The first row: the position that looks."), None)
    end: int | None = fields.declare(fields.Index("Leave out the rows from this one on."), None)


class AttentionQuestion(BaseQuestion, frozen=True, tag="attention", omit_defaults=True):
    """A whole matrix is encoded without `start` and `end`, so its key is the one that it has always had."""

    answer_type = HeadMatrix
    capability = "attention"
    computed_by = "inference.probes.attention:head_matrix"
    query_type = AttentionQuery
    layer: int
    head: int
    start: int = 0
    end: int | None = None

    @property
    def rows(self) -> range:
        return range(self.start, len(self.sequence.ids) if self.end is None else self.end)

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("layer", self.layer, shape.num_layers)
        check_index("head", self.head, shape.num_heads)
        length = len(self.sequence.ids)
        if not 0 <= self.rows.start < self.rows.stop <= length:
            message = f"start and end must take in at least one of the rows 0 to {length - 1}."
            raise InvalidInput.of("start", message)
        advice = f"With start and end, ask for at most {limits.max_numbers // length:,} rows at a time."
        check_size("end", len(self.rows) * length, limits, advice)

    @classmethod
    def from_query(cls, query: AttentionQuery, *traces: Trace) -> Self:
        sequence = Sequence.of(*traces)
        end = None if query.end is None or query.end >= len(sequence.ids) else query.end
        return cls(sequence, query.layer, query.head, query.start or 0, end)

    def to_query(self) -> AttentionQuery:
        return AttentionQuery(self.layer, self.head, self.start or None, self.end)

    def dimensions(self, answer: HeadMatrix, shape: ModelShape) -> Iterator[Dimensions]:
        if answer.start != self.start:
            raise InvalidInput("An attention matrix has other rows than those that were asked for.")
        length = len(self.sequence.ids)
        yield Dimensions("An attention matrix", answer.matrix, (len(self.rows), length))
        yield Dimensions("An attention matrix's tokens", answer.tokens, (length,))
