"""Neurons: where one fires and what it writes, and which have the largest shares in a logit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

from msgspec import Meta, Struct, structs

from inference import fields
from inference.errors import check_index
from inference.format.trace import Hex, Index, ModelShape, Trace
from inference.questions.attribution import AttributionQuery, AttributionQuestion
from inference.questions.base import BaseQuestion, Dimensions, Sequence
from inference.requests import Limits

LISTED_TOKENS = 10
LISTED_NEURONS = 20


class WrittenToken(Struct, frozen=True):
    """`weight` is what an activation of 1 adds to its logit, less the mean, before the norms divide it."""

    token_id: Index
    token: str
    bytes: Hex | None
    weight: float


class Neuron(Struct, frozen=True):
    """`activations` has its value as the model reads each token. A negative one swaps the two lists."""

    activations: list[float]
    promotes: Annotated[list[WrittenToken], Meta(max_length=LISTED_TOKENS)]
    suppresses: Annotated[list[WrittenToken], Meta(max_length=LISTED_TOKENS)]


@dataclass(frozen=True)
class NeuronQuery:
    """Read one neuron's activation at each position, and the tokens that it promotes and suppresses."""

    layer: int = fields.declare(fields.Index("The layer of its MLP."))
    index: int = fields.declare(fields.Index("Its place among the inputs of that MLP's down projection."))


class NeuronQuestion(BaseQuestion, frozen=True, tag="neuron"):
    answer_type = Neuron
    capability = "neurons"
    computed_by = "inference.probes.neurons:neuron"
    query_type = NeuronQuery
    layer: int
    index: int

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("layer", self.layer, shape.num_layers)
        if shape.mlp_dim:
            check_index("index", self.index, shape.mlp_dim)
        fields.expect("index", self.index, 0 <= self.index <= fields.MAX_INDEX, "a neuron's index, from 0 up")

    @classmethod
    def from_query(cls, query: NeuronQuery, *traces: Trace) -> Self:
        return cls(Sequence.of(*traces), query.layer, query.index)

    def to_query(self) -> NeuronQuery:
        return NeuronQuery(self.layer, self.index)

    def dimensions(self, answer: Neuron, shape: ModelShape) -> Iterator[Dimensions]:
        yield Dimensions("A neuron's activations", answer.activations, (len(self.sequence.ids),))


class NeuronShare(Struct, frozen=True):
    layer: Index
    index: Index
    activation: float
    share: float


class NeuronShares(Struct, frozen=True):
    """The MLPs' share in a logit, `total`, is that of the largest `neurons`, of the `others`, and a `rest`.

    The rest is the biases, and whatever an edit wrote to `mlp_out`.
    """

    total: float
    neurons: Annotated[list[NeuronShare], Meta(max_length=LISTED_NEURONS)]
    others: float
    rest: float


@dataclass(frozen=True)
class NeuronSharesQuery(AttributionQuery):
    """Split the MLPs' share in a token's logit into their neurons, and list the largest."""

    layer: int | None = fields.declare(fields.Index("Split only this layer's MLP."), None)


class NeuronSharesQuestion(AttributionQuestion, frozen=True, tag="neuron_attribution"):
    answer_type = NeuronShares  # type: ignore[assignment]
    capability = "neurons"
    computed_by = "inference.probes.attribution:neuron_shares"
    query_type = NeuronSharesQuery
    layer: int | None = None

    def check(self, shape: ModelShape, limits: Limits) -> None:
        super().check(shape, limits)
        if self.layer is not None:
            check_index("layer", self.layer, shape.num_layers)

    @classmethod
    def from_query(cls, query: NeuronSharesQuery, *traces: Trace) -> Self:  # type: ignore[override]
        return structs.replace(super().from_query(query, *traces), layer=query.layer)

    def to_query(self) -> NeuronSharesQuery:
        return NeuronSharesQuery(**vars(super().to_query()), layer=self.layer)

    def dimensions(self, answer: NeuronShares, shape: ModelShape) -> Iterator[Dimensions]:  # type: ignore[override]
        for listed in answer.neurons:
            check_index("a listed neuron's layer", listed.layer, shape.num_layers)
        return iter(())
