"""Detail that is worked out on demand by replaying a sequence: what can be asked, and the answers.

A question checks itself with no torch, so that a bad one is refused before it is queued.
`inference.answers` answers it.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from inference.errors import InvalidInput, Unsupported, check_index
from inference.format.trace import SUBMODULES, Index, ModelShape, NonNegative, Probability, Trace
from inference.params import Ablation
from inference.requests import Limits

_IMPORTED = "This trace was imported, so it cannot be replayed. Score its text first."


class Sequence(Struct, frozen=True):
    """Token ids under a model, given by its alias. With `revision`, any other one is refused."""

    model: str
    ids: list[int]
    revision: str | None = None
    ablate: tuple[Ablation, ...] = ()

    @classmethod
    def of(cls, trace: Trace) -> "Sequence":
        model = trace.info.model
        ids = [token.token_id for token in trace.tokens if token.token_id is not None]
        if model.alias is None or len(ids) != len(trace.tokens):
            raise Unsupported(_IMPORTED)
        return cls(model.alias, ids, model.revision, trace.info.ablate)


def shape_of(trace: Trace) -> ModelShape:
    if trace.info.shape is None:
        raise Unsupported(_IMPORTED)
    return trace.info.shape


class HeadMatrix(Struct, frozen=True):
    """`matrix` is [query][key] over all positions."""

    tokens: list[str]
    matrix: list[list[Probability]]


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


class Shares(Struct, frozen=True):
    """`heads` is [layer][head]. The parts sum to `total`."""

    total: float
    embedding: float
    heads: list[list[float]]
    mlps: list[float]
    rest: float


class PredictedToken(Struct, frozen=True):
    token: str
    probability: Probability


class LayerPrediction(Struct, frozen=True):
    layer: Index
    top_tokens: list[PredictedToken]


class Predictions(Struct, frozen=True):
    predictions_by_layer: list[LayerPrediction]


class ChangedNeuron(Struct, frozen=True):
    index: Index
    delta: float


class LayerDelta(Struct, frozen=True):
    layer: Index
    submodule: str
    l2: NonNegative
    cosine: Annotated[float, Meta(ge=-1, le=1)]
    top_changed_neurons: list[ChangedNeuron]


class DiffStep(Struct, frozen=True):
    step: Index
    token_id_a: Index
    token_id_b: Index
    decoded_text_offset_a: Index
    decoded_text_offset_b: Index
    delta: list[LayerDelta] = []


class Mismatch(Struct, frozen=True):
    step_a: Index | None
    step_b: Index | None
    reason: str


class DiffAlignment(Struct, frozen=True):
    mode: Literal["token_id", "position"]
    tokenizer_a_fingerprint: str
    tokenizer_b_fingerprint: str
    mismatches: list[Mismatch]


class ActivationDiff(Struct, frozen=True):
    """The activation diff file, schema 1.0.0."""

    schema_version: str
    alignment: DiffAlignment
    steps: list[DiffStep]


class BaseQuestion(Struct, frozen=True, tag_field="ask"):
    answer_type: ClassVar[Any]
    # The model's capability that it needs, as `Info.unavailable` names them.
    capability: ClassVar[str]
    # "module:function". It is a name and not an import, since probes load torch.
    computed_by: ClassVar[str]
    sequence: Sequence

    def check(self, shape: ModelShape, limits: Limits) -> None:
        """Raise `InvalidInput` for an index out of range or an answer past the size limit."""
        raise NotImplementedError


class AttentionQuestion(BaseQuestion, frozen=True, tag="attention"):
    answer_type = HeadMatrix
    capability = "attention"
    computed_by = "inference.probes.attention:head_matrix"
    layer: int
    head: int

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("layer", self.layer, shape.num_layers)
        check_index("head", self.head, shape.num_heads)
        check_size("head", len(self.sequence.ids) ** 2, limits, "Use a shorter text.")


class TrajectoriesQuestion(BaseQuestion, frozen=True, tag="trajectories"):
    """With `normalize`, each vector is scaled to length 1 before the PCA."""

    answer_type = Paths
    capability = "trajectories"
    computed_by = "inference.probes.trajectories:paths"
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


class SidecarQuestion(BaseQuestion, frozen=True, tag="sidecar"):
    """Answered with the bytes of an `.npz` file. `position` is where `step` was predicted."""

    answer_type = bytes
    capability = "attention"
    computed_by = "inference.probes.sidecar:sidecar"
    step: int
    position: int
    layers: list[int]

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("position", self.position, len(self.sequence.ids))
        for layer in self.layers:
            check_index("layers", layer, shape.num_layers)
        numbers = len(self.layers) * (shape.num_heads * (self.position + 1) + 3 * shape.hidden_dim)
        check_size("layers", numbers, limits, "Trace fewer layers.")


class AttributionQuestion(BaseQuestion, frozen=True, tag="attribution"):
    """What pushed the prediction at `position` toward `token_id`."""

    answer_type = Shares
    capability = "attribution"
    computed_by = "inference.probes.attribution:shares"
    position: int
    token_id: int
    versus_token_id: int | None = None

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("position", self.position, len(self.sequence.ids))
        check_index("token_id", self.token_id, shape.vocab_size)
        if self.versus_token_id is not None:
            check_index("versus_token_id", self.versus_token_id, shape.vocab_size)


class PredictionsQuestion(BaseQuestion, frozen=True, tag="predictions"):
    """The logit lens at one position: each layer's guess at what follows it."""

    answer_type = Predictions
    capability = "logit_lens"
    computed_by = "inference.probes.lens:predictions"
    position: int
    top_k: int = 5

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("position", self.position, len(self.sequence.ids))


class ActivationDiffQuestion(BaseQuestion, frozen=True, tag="activation_diff"):
    """Fill in the deltas of `outline`, whose step `i` was predicted at `positions[i]` in each sequence."""

    answer_type = ActivationDiff
    capability = "activations"
    computed_by = "inference.probes.activation_diff:activation_diff"
    other: Sequence
    positions: list[tuple[int, int]]
    layers: list[int]
    outline: ActivationDiff

    def check(self, shape: ModelShape, limits: Limits) -> None:
        numbers = len(self.positions) * len(self.layers) * len(SUBMODULES) * 20
        check_size("a", numbers, limits, "Compare shorter traces, or trace fewer layers.")


Question = (
    AttentionQuestion
    | TrajectoriesQuestion
    | SidecarQuestion
    | AttributionQuestion
    | PredictionsQuestion
    | ActivationDiffQuestion
)


def check_size(field: str, numbers: int, limits: Limits, advice: str) -> None:
    if numbers > limits.max_numbers:
        message = (
            f"The result would take {numbers:,} numbers, and the limit is {limits.max_numbers:,}. {advice}"
        )
        raise InvalidInput.of(field, message, code="result_too_large")
