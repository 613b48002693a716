"""How two traces' activations differ, step by step."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

from inference.compare import diff_layers, shared_activation_layers
from inference.compare.alignment import Alignment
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
        return activation_diff_question(*traces)


def activation_diff_question(a: Trace, b: Trace) -> ActivationDiffQuestion:
    sequence_a, sequence_b = Sequence.of(a), Sequence.of(b)
    shared_activation_layers(a.info, b.info)
    alignment = Alignment(a, b)
    layers, mode = diff_layers(alignment), alignment.mode
    start_a, start_b = len(a.prompt_tokens), len(b.prompt_tokens)
    offsets_a, offsets_b = alignment.a.stated_offsets, alignment.b.stated_offsets
    steps: list[DiffStep] = []
    positions, mismatches = [], []
    for i, j in alignment.pairs():
        if i is None or j is None:
            trailing = "trailing_steps_in_b" if i is None else "trailing_steps_in_a"
            mismatches.append(Mismatch(i, j, trailing if mode == "token_id" else "offset_gap"))
        elif mode == "token_id" and a.steps[i].token_id != b.steps[j].token_id:
            mismatches.append(Mismatch(i, j, "token_id_divergence"))
        else:
            id_a, id_b = sequence_a.ids[start_a + i], sequence_b.ids[start_b + j]
            steps.append(DiffStep(len(steps), id_a, id_b, offsets_a[i], offsets_b[j]))
            positions.append((start_a + i - 1, start_b + j - 1))
    fingerprints = (a.info.tokenizer_fingerprint or "", b.info.tokenizer_fingerprint or "")
    outline = ActivationDiff("1.0.0", DiffAlignment(mode, *fingerprints, mismatches), steps)
    return ActivationDiffQuestion(sequence_a, sequence_b, positions, layers, outline)
