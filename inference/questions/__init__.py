"""On-demand probes: their requests ("questions"), their result types, and the table of them all.

Each question has a file here. It validates itself with no torch, so that a bad one is refused before it is
queued; `inference.answers` computes it. `TABLE` drives the API's routes, OpenAPI, the archive in both
directions and the offline file. docs/architecture.md has the recipe for adding one.
"""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from inference.questions.activation_diff import (
    ActivationDiff,
    ActivationDiffQuestion,
    ChangedNeuron,
    DiffAlignment,
    DiffStep,
    LayerDelta,
    Mismatch,
)
from inference.questions.attention import AttentionQuestion, HeadMatrix
from inference.questions.attribution import AttributionQuestion, Shares
from inference.questions.base import BaseQuestion, PairQuery, Sequence, check_size, shape_of
from inference.questions.circuit import CircuitQuestion
from inference.questions.divergence import Divergence, DivergenceQuestion
from inference.questions.influence import Influence, InfluenceQuestion, SpanEffect
from inference.questions.logits import LogitsQuestion
from inference.questions.neurons import NeuronQuestion, NeuronSharesQuestion
from inference.questions.options import OptionsQuestion, ScoredOptions
from inference.questions.outcomes import Outcomes, OutcomesQuestion
from inference.questions.parts import PART_QUESTIONS
from inference.questions.patching import Patching, PatchingQuestion
from inference.questions.pins import PinnedLensQuestion, PinsQuestion
from inference.questions.predictions import LayerPrediction, PredictedToken, Predictions, PredictionsQuestion
from inference.questions.probabilities import Probabilities, ProbabilitiesQuestion, RankedToken
from inference.questions.sidecar import SidecarQuestion
from inference.questions.sources import Sources, SourcesQuestion
from inference.questions.trajectories import PathPoint, Paths, PathToken, TrajectoriesQuestion


@dataclass(frozen=True)
class Entry:
    question: type[BaseQuestion]
    # Under /api/traces/<id>/, or under /api/ if it is about two traces. `{name}` is a field of its query.
    route: str | None
    # Its heading in the API reference.
    section: str = "Inside"
    # Whether the archive and the offline file carry its kept answers.
    exported: bool = False
    # With two, its query is a `PairQuery`, and its answer is never exported with either trace.
    traces: int = 1
    # Its OpenAPI operation id, where that is not "read_<name>".
    operation_id: str | None = None
    # Whether the first of its two traces may be served or imported, and is then read from its candidates.
    takes_listed: bool = False
    # Whether a model behind a server can answer it. That may cost money, so there only a POST starts it.
    takes_served: bool = False

    def __post_init__(self) -> None:
        if self.exported and (self.traces > 1 or self.route is None or self.question.answer_type is bytes):
            raise TypeError("Only a JSON answer about one trace, with a route, can be exported.")

    @property
    def name(self) -> str:
        return str(self.question.__struct_config__.tag)


TABLE = (
    *(Entry(kind, f"parts/{name}/", exported=True) for name, kind in PART_QUESTIONS.items()),
    Entry(AttentionQuestion, "attention/", exported=True),
    Entry(TrajectoriesQuestion, "trajectories/", exported=True),
    Entry(AttributionQuestion, "attribution/", "What if", exported=True),
    Entry(NeuronSharesQuestion, "attribution/neurons/", "What if", exported=True),
    Entry(NeuronQuestion, "neuron/", exported=True),
    Entry(InfluenceQuestion, "influence/", "What if", exported=True),
    Entry(OutcomesQuestion, "outcomes/", "What if", exported=True, takes_served=True),
    Entry(SourcesQuestion, "sources/", "What if", exported=True),
    Entry(OptionsQuestion, "options/", "What if", exported=True),
    Entry(PatchingQuestion, "patching/", "What if", traces=2),
    Entry(CircuitQuestion, "circuit/", "What if", traces=2),
    # Not exported: a row of logits is large, and any token can be pinned.
    Entry(LogitsQuestion, "logits/"),
    Entry(PinsQuestion, "pins/"),
    Entry(PinnedLensQuestion, "pins/lens/"),
    # Not exported: an importer could not check its binary content.
    Entry(SidecarQuestion, "sidecars/{step}.npz"),
    Entry(
        ActivationDiffQuestion,
        "compare/activations.json",
        "What if",
        traces=2,
        operation_id="compare_activations",
    ),
    Entry(ProbabilitiesQuestion, "compare/token/", "What if", traces=2, operation_id="compare_token"),
    Entry(
        DivergenceQuestion,
        "compare/divergence/",
        "What if",
        traces=2,
        operation_id="compare_divergence",
        takes_listed=True,
    ),
    # Asked only by the GPT-2 explorer's /predict, about a text that is no stored trace.
    Entry(PredictionsQuestion, None),
)
ENTRIES = {entry.question: entry for entry in TABLE}

if TYPE_CHECKING:
    Question = BaseQuestion
    ExportedQuestion = BaseQuestion
else:
    # Tagged unions, by which msgspec decodes a question to its own class.
    Question = reduce(operator.or_, ENTRIES)
    ExportedQuestion = reduce(operator.or_, (entry.question for entry in TABLE if entry.exported))

__all__ = [
    "ENTRIES",
    "TABLE",
    "ActivationDiff",
    "ActivationDiffQuestion",
    "AttentionQuestion",
    "AttributionQuestion",
    "BaseQuestion",
    "ChangedNeuron",
    "CircuitQuestion",
    "DiffAlignment",
    "DiffStep",
    "Divergence",
    "DivergenceQuestion",
    "Entry",
    "ExportedQuestion",
    "HeadMatrix",
    "Influence",
    "InfluenceQuestion",
    "LayerDelta",
    "LayerPrediction",
    "Mismatch",
    "NeuronQuestion",
    "NeuronSharesQuestion",
    "OptionsQuestion",
    "Outcomes",
    "OutcomesQuestion",
    "PairQuery",
    "Patching",
    "PatchingQuestion",
    "PathPoint",
    "PathToken",
    "Paths",
    "PredictedToken",
    "Predictions",
    "PredictionsQuestion",
    "Probabilities",
    "ProbabilitiesQuestion",
    "Question",
    "RankedToken",
    "ScoredOptions",
    "Sequence",
    "Shares",
    "SidecarQuestion",
    "Sources",
    "SourcesQuestion",
    "SpanEffect",
    "TrajectoriesQuestion",
    "check_size",
    "shape_of",
]
