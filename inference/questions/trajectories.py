"""Chosen tokens' residual streams through the layers, projected by one shared PCA."""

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


class PathToken(Struct, frozen=True):
    index: Index
    token_str: str


class PathPoint(Struct, frozen=True):
    layer: Index
    x: float
    y: float


class Paths(Struct, frozen=True):
    tokens: list[PathToken]
    trajectories: dict[str, list[PathPoint]]
    pca_explained_variance: list[Probability]


@dataclass(frozen=True)
class TrajectoriesQuery:
    """Read chosen tokens' paths through the layers, in two principal components."""

    positions: tuple[int, ...] = fields.declare(
        fields.Positions("Token positions, counted through the prompt and on into the steps.")
    )
    normalize: bool = fields.declare(fields.Boolean("Scale each vector to length 1 before the PCA."), False)


class TrajectoriesQuestion(BaseQuestion, frozen=True, tag="trajectories"):
    """With `normalize`, each vector is scaled to length 1 before the PCA."""

    answer_type = Paths
    capability = "trajectories"
    computed_by = "inference.probes.trajectories:paths"
    query_type = TrajectoriesQuery
    positions: list[int]
    normalize: bool = False

    def check(self, shape: ModelShape, limits: Limits) -> None:
        if not self.positions:
            raise InvalidInput.of("positions", "positions must list at least one position.")
        for position in self.positions:
            check_index("positions", position, len(self.sequence.ids))
        if len(set(self.positions)) < len(self.positions):
            raise InvalidInput.of("positions", "positions must not repeat a position.")
        numbers = len(self.positions) * shape.num_layers * shape.hidden_dim
        check_size("positions", numbers, limits, "Choose fewer positions.")

    @classmethod
    def from_query(cls, query: TrajectoriesQuery, *traces: Trace) -> Self:
        return cls(Sequence.of(*traces), list(query.positions), query.normalize)

    def to_query(self) -> TrajectoriesQuery:
        return TrajectoriesQuery(tuple(self.positions), self.normalize)

    def dimensions(self, answer: Paths, shape: ModelShape) -> Iterator[Dimensions]:
        asked, listed = sorted(self.positions), sorted(token.index for token in answer.tokens)
        if listed != asked or set(answer.trajectories) != set(map(str, asked)):
            raise InvalidInput("Some trajectories are not those that were asked for.")
        yield Dimensions("A trajectory", list(answer.trajectories.values()), (len(asked), shape.num_layers))
        yield Dimensions("The explained variance", answer.pca_explained_variance, (2,))
