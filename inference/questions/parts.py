"""The logit lens, attention's summaries and activations, for a range of tokens.

Each answer has the shape of a trace's part. A stored probe is one of these questions, asked about the
whole text when the trace is made.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from inference import fields
from inference.errors import InvalidInput, Unsupported, check_index
from inference.format.trace import Activations, Attention, Lens, ModelShape, Trace
from inference.params import Params
from inference.questions.base import BaseQuestion, Dimensions, Sequence, check_size, shape_of
from inference.requests import Limits

# Nothing predicts token 0.
FIRST_TOKEN = 1
# Head scores take every row of every head, which is too slow to repeat for each range of a longer text.
SCORED_WHOLE_UP_TO = 512
NO_ATTENTION = "None of the layers that this trace probed has attention."


@dataclass(frozen=True)
class PartQuery:
    start: int | None = fields.declare(fields.Index("The position of the first token to read."), None)
    end: int | None = fields.declare(fields.Index("Leave out the tokens from this position on."), None)


@dataclass(frozen=True)
class LensQuery(PartQuery):
    """Read the logit lens for a range of tokens, whether or not the trace stores it."""


@dataclass(frozen=True)
class AttentionSummaryQuery(PartQuery):
    """Read attention's means over heads for a range of tokens, whether or not the trace stores them."""


@dataclass(frozen=True)
class ActivationSummaryQuery(PartQuery):
    """Read the activations' statistics for a range of tokens, whether or not the trace stores them."""


class PartQuestion(BaseQuestion, frozen=True):
    """About the tokens from `start` up to `end`. Its `capability` is its name in `Params.probes`."""

    computed_by = "inference.probes.parts:read_part"
    # The field of `Trace` that stores its answer for the whole text.
    part: ClassVar[str]
    # "module:class" of its `inference.probes.parts.Reader`.
    read_by: ClassVar[str]
    # What its answer holds for one token and one layer.
    numbers: ClassVar[int]
    start: int
    end: int
    layers: list[int]

    @classmethod
    def between(cls, sequence: Sequence, start: int, end: int, layers: list[int], params: Params) -> Self:
        return cls(sequence, start, end, layers)

    @property
    def positions(self) -> range:
        """Those that a replay must show. A token is read one position back, where it was predicted."""
        return range(self.start - 1, self.end - 1)

    def check(self, shape: ModelShape, limits: Limits) -> None:
        count = len(self.sequence.ids)
        if not FIRST_TOKEN <= self.start < self.end <= count:
            message = f"start and end must take in at least one of the tokens {FIRST_TOKEN} to {count - 1}."
            raise InvalidInput.of("start", message)
        if not self.layers or self.layers != sorted(set(self.layers)):
            raise InvalidInput.of("layers", "layers must list each layer once, in order.")
        for layer in self.layers:
            check_index("layers", layer, shape.num_layers)
        per_token = len(self.layers) * self.numbers
        advice = f"With start and end, ask for at most {limits.max_numbers // per_token:,} tokens at a time."
        check_size("end", (self.end - self.start) * per_token, limits, advice)

    @classmethod
    def from_query(cls, query: PartQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence, params = Sequence.of(trace), trace.info.params or Params()
        count = len(sequence.ids)
        start, end = max(query.start or 0, FIRST_TOKEN), count if query.end is None else min(query.end, count)
        layers = list(params.layers or range(shape_of(trace).num_layers))
        return cls.between(sequence, start, end, layers, params)

    def to_query(self) -> Any:
        return self.query_type(self.start, self.end)

    def dimensions(self, answer: Any, shape: ModelShape) -> Iterator[Dimensions]:
        """Its tables are checked as a stored part's are, by the archive's reader."""
        if answer.first_token != self.start or not set(answer.layers) <= set(self.layers):
            raise InvalidInput(f"A range of {self.part} is not the one that was asked for.")
        yield from ()


class LensQuestion(PartQuestion, frozen=True, tag="logit_lens"):
    answer_type = Lens
    capability = "logit_lens"
    query_type = LensQuery
    part = "lens"
    read_by = "inference.probes.lens:LensReader"
    numbers = 19
    final_norm: bool = True

    @classmethod
    def between(cls, sequence: Sequence, start: int, end: int, layers: list[int], params: Params) -> Self:
        return cls(sequence, start, end, layers, params.lens_final_norm)


class AttentionSummaryQuestion(PartQuestion, frozen=True, tag="attention_summary"):
    answer_type = Attention
    capability = "attention"
    query_type = AttentionSummaryQuery
    part = "attention"
    read_by = "inference.probes.attention:AttentionReader"
    numbers = 23

    @property
    def scores_whole_text(self) -> bool:
        count = len(self.sequence.ids)
        return count <= SCORED_WHOLE_UP_TO or (self.start, self.end) == (FIRST_TOKEN, count)

    @property
    def positions(self) -> range:
        return range(len(self.sequence.ids)) if self.scores_whole_text else super().positions

    @classmethod
    def from_query(cls, query: PartQuery, *traces: Trace) -> Self:
        question = super().from_query(query, *traces)
        if traces[0].info.layers_without_attention.keys() >= set(question.layers):
            raise Unsupported(NO_ATTENTION)
        return question


class ActivationSummaryQuestion(PartQuestion, frozen=True, tag="activation_summary"):
    answer_type = Activations
    capability = "activations"
    query_type = ActivationSummaryQuery
    part = "activations"
    read_by = "inference.probes.activations:ActivationReader"
    numbers = 76


# By the name of the part.
PART_QUESTIONS: dict[str, type[PartQuestion]] = {
    kind.part: kind for kind in (LensQuestion, AttentionSummaryQuestion, ActivationSummaryQuestion)
}


def stored_questions(params: Params) -> list[type[PartQuestion]]:
    """Those that are asked when a trace with these parameters is made."""
    return [kind for kind in PART_QUESTIONS.values() if kind.capability in params.probes]
