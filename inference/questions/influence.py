"""Which words caused a token: the effect of deleting each word, sentence or message before it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from inference import fields
from inference.errors import InvalidInput, check_index
from inference.format.rounding import rounded_number
from inference.format.trace import Index, ModelShape, Trace
from inference.questions.base import BaseQuestion, Dimensions, Sequence, check_sweep, explained_position
from inference.questions.spans import UNITS, Span, Unit, spans_before
from inference.requests import Limits


class SpanEffect(Struct, frozen=True):
    """`effect` is positive where the span supports the token, and null if nothing is left without it.

    `support` is the effect, discounted by how likely the model was to write the span there anyway. It is
    null with a rival token, and where that probability is unknown.
    """

    start: Index
    end: Index
    text: str
    effect: float | None
    support: float | None = None

    def supported(self, logprob: float | None) -> "SpanEffect":
        """With its `support`, given the model's log-probability for the span in its place."""
        if self.effect is None or logprob is None:
            return self
        # The span stays with probability p, and is deleted otherwise: −log(p + (1 − p) × exp(−effect)).
        rest = -math.expm1(logprob)
        support = -float(np.logaddexp(logprob, math.log(rest) - self.effect)) if rest > 0 else 0.0
        return replace(self, support=rounded_number(support))


class Influence(Struct, frozen=True):
    """`total` is the measure in nats. A span's effect is `total` less the measure without it."""

    total: float
    spans: list[SpanEffect]


@dataclass(frozen=True)
class InfluenceQuery:
    """Read how much each word, sentence or message before a token supports it.

    Each span's ids are deleted in turn, and the token's log-probability is measured again. While this
    runs, its 202 gives `progress`.
    """

    step: int | None = fields.declare(fields.Index("The step to explain."), None)
    token: int | None = fields.declare(fields.Index("In place of step: a position."), None)
    by: str = fields.declare(fields.Choice("What a span is.", choices=UNITS), "word")
    end: int | None = fields.declare(
        fields.Index("Explain the phrase from the token up to this position, by its summed log-probability."),
        None,
    )
    versus_token_id: int | None = fields.declare(
        fields.Index("Measure the token's log-probability less this one's. Not with end."), None
    )
    within: tuple[int, ...] | None = fields.declare(
        fields.Indices("START,END: only the spans in this stretch of positions."), None
    )


class InfluenceQuestion(BaseQuestion, frozen=True, tag="influence"):
    """The effect of deleting each of `spans` on the tokens from position `token` up to `end`.

    `by` and `within` say how the spans were chosen.
    """

    answer_type = Influence
    capability = "logit_lens"
    computed_by = "inference.probes.influence:influence"
    query_type = InfluenceQuery
    is_sweep = True
    has_new_fields = True
    token: int
    end: int
    spans: list[Span]
    versus_token_id: int | None = None
    by: Unit = "word"
    within: Span | None = None

    def check(self, shape: ModelShape, limits: Limits) -> None:
        length = len(self.sequence.ids)
        if not 1 <= self.token < length:
            raise fields.must_be("token", f"between 1 and {length - 1}", self.token)
        if not self.token < self.end <= length:
            raise fields.must_be("end", f"between {self.token + 1} and {length}", self.end)
        if self.versus_token_id is not None:
            check_index("versus_token_id", self.versus_token_id, shape.vocab_size)
            if self.end > self.token + 1:
                raise InvalidInput.of("end", "Give end or versus_token_id, not both: a phrase has no rival.")
        for span in self.spans:
            fields.expect("spans", span, 0 <= span[0] < span[1] <= self.token, "stretches before the token")
        advice = "Choose a larger unit with by, or a stretch with within."
        check_sweep("by", sum(self.end - end for _, end in self.spans), shape, limits, advice)

    @classmethod
    def from_query(cls, query: InfluenceQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence, token = Sequence.of(trace), explained_position(trace, query.step, query.token)
        within: Any = query.within
        if within is not None and not (len(within) == 2 and within[0] < min(within[1], token)):
            raise fields.must_be("within", f"START,END, with START below both END and {token}", list(within))
        end = token + 1 if query.end is None else query.end
        by = cast(Unit, query.by)
        spans = spans_before(trace, token, by, within)
        return cls(sequence, token, end, spans, query.versus_token_id, by, within)

    def to_query(self) -> InfluenceQuery:
        end = None if self.end == self.token + 1 else self.end
        return InfluenceQuery(None, self.token, self.by, end, self.versus_token_id, self.within)

    def completed(self, answer: Influence, trace: Trace) -> Influence:
        """Release 1.1.0 kept no `support`. The trace has the probability of every token but the first."""
        if self.versus_token_id is not None:
            return answer
        logprobs = [token.logprob for token in trace.tokens]

        def logprob_of(span: SpanEffect) -> float | None:
            own = logprobs[span.start : span.end]
            return None if None in own else sum(filter(None, own), 0.0)

        spans = [one.supported(logprob_of(one)) if one.support is None else one for one in answer.spans]
        return replace(answer, spans=spans)

    def dimensions(self, answer: Influence, shape: ModelShape) -> Iterator[Dimensions]:
        if [(span.start, span.end) for span in answer.spans] != self.spans:
            raise InvalidInput("An influence's spans are not those of its question.")
        yield Dimensions("An influence's spans", answer.spans, (len(self.spans),))
