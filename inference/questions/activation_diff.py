"""How two traces' activations differ, step by step."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

from inference.format.trace import SUBMODULES, Index, ModelShape, NonNegative, Trace
from inference.questions.base import BaseQuestion, PairQuery, Sequence, check_size
from inference.requests import Limits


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


@dataclass(frozen=True)
class ActivationDiffQuery(PairQuery):
    """Read two traces' activation diff, in schema 1.0.0."""


class ActivationDiffQuestion(BaseQuestion, frozen=True, tag="activation_diff"):
    """Fill in the deltas of `outline`, whose step `i` was predicted at `positions[i]` in each sequence."""

    answer_type = ActivationDiff
    capability = "activations"
    computed_by = "inference.probes.activation_diff:activation_diff"
    query_type = ActivationDiffQuery
    other: Sequence
    positions: list[tuple[int, int]]
    layers: list[int]
    outline: ActivationDiff

    def check(self, shape: ModelShape, limits: Limits) -> None:
        numbers = len(self.positions) * len(self.layers) * len(SUBMODULES) * 20
        check_size("a", numbers, limits, "Compare shorter traces, or trace fewer layers.")

    @property
    def sequences(self) -> tuple[Sequence, ...]:
        return self.sequence, self.other

    @classmethod
    def from_query(cls, query: ActivationDiffQuery, *traces: Trace) -> "ActivationDiffQuestion":
        # Imported here because `compare` imports this package.
        from inference.compare import activation_diff_question

        return activation_diff_question(*traces)
