"""What each sentence of an answer rests on: its log-probability without each span, and with it alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

from msgspec import Struct

from inference import fields
from inference.errors import InvalidInput
from inference.format.trace import Index, ModelShape, Trace
from inference.questions.base import BaseQuestion, Dimensions, Sequence, check_sweep
from inference.questions.spans import UNITS, Span, Unit, spans_before
from inference.requests import Limits


class SourceSpan(Struct, frozen=True):
    start: Index
    end: Index
    text: str


class SourcedToken(Struct, frozen=True):
    """One token's part of its sentence's numbers. Summed over some tokens, they are those of a phrase."""

    text: str
    total: float
    effects: list[float]
    alone: list[float]


class SourcedSentence(Struct, frozen=True):
    """`total` is its log-probability. The lists are by span, in nats.

    `effects` is `total` less its log-probability with that span deleted. `alone` is its log-probability with
    only that span kept, less that with none kept.
    """

    start: Index
    end: Index
    text: str
    total: float
    effects: list[float]
    alone: list[float]
    tokens: list[SourcedToken]


class Sources(Struct, frozen=True):
    spans: list[SourceSpan]
    sentences: list[SourcedSentence]


@dataclass(frozen=True)
class SourcesQuery:
    """Set each sentence of the answer against each span of the prompt.

    Each span is deleted in turn, and kept alone in turn. The answer's earlier sentences always stay. While
    this runs, its 202 gives `progress`.
    """

    by: str = fields.declare(fields.Choice("What a span is.", choices=UNITS), "paragraph")
    within: tuple[int, ...] | None = fields.declare(
        fields.Indices(
            "START,END: only the spans in this stretch of positions. Left out, all but the prompt's last."
        ),
        None,
    )


class SourcesQuestion(BaseQuestion, frozen=True, tag="sources"):
    """`spans` and then `sentences` are in the text's order. `by` and `within` say how spans were chosen."""

    answer_type = Sources
    capability = "logit_lens"
    computed_by = "inference.probes.sources:sources"
    query_type = SourcesQuery
    is_sweep = True
    spans: list[Span]
    sentences: list[Span]
    by: Unit = "paragraph"
    within: Span | None = None

    def check(self, shape: ModelShape, limits: Limits) -> None:
        edges = [0, *(edge for span in self.spans + self.sentences for edge in span), len(self.sequence.ids)]
        is_ordered = edges == sorted(edges) and all(a < b for a, b in self.spans + self.sentences)
        if not (self.spans and self.sentences and is_ordered):
            raise InvalidInput.of("within", "The spans must come before the sentences, and not overlap.")
        first, end = self.spans[0][0], self.sentences[-1][1]
        deleted = sum(b - a for a, b in self.spans)
        if deleted == self.sentences[0][0]:
            message = "within must leave out some of the prompt, since nothing predicts a text's first token."
            raise InvalidInput.of("within", message)
        without = sum(end - b for _, b in self.spans)
        alone = (len(self.spans) + 1) * (end - first - deleted) + deleted
        advice = "Choose a larger unit with by, or a stretch with within."
        check_sweep("by", without + alone, shape, limits, advice)

    @classmethod
    def from_query(cls, query: SourcesQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence, length, by = Sequence.of(trace), len(trace.prompt_tokens), cast(Unit, query.by)
        within: Any = query.within
        if within is not None and not (len(within) == 2 and within[0] < min(within[1], length)):
            raise fields.must_be("within", f"START,END, with START below both END and {length}", list(within))
        spans = spans_before(trace, length, by, within) if within else _all_but_last(trace, by)
        if not spans:
            raise InvalidInput.of("within", "within holds none of the prompt's text.")
        tokens = trace.tokens
        sentences = [
            (start, end)
            for start, end in spans_before(trace, len(tokens), "sentence", (length, len(tokens)))
            if "".join(token.text for token in tokens[start:end]).strip()
        ]
        if not sentences:
            raise InvalidInput("This answer has no text, so it has no sources to find.")
        return cls(sequence, spans, sentences, by, within)

    def to_query(self) -> SourcesQuery:
        return SourcesQuery(self.by, self.within)

    def dimensions(self, answer: Sources, shape: ModelShape) -> Iterator[Dimensions]:
        found = [[(one.start, one.end) for one in listed] for listed in (answer.spans, answer.sentences)]
        if found != [self.spans, self.sentences]:
            raise InvalidInput("The spans and sentences of its sources are not those of their question.")
        for one in answer.sentences:
            rows: list[SourcedSentence | SourcedToken] = [one, *one.tokens]
            lists = [[row.effects, row.alone] for row in rows]
            yield Dimensions("A sentence's sources", lists, (1 + one.end - one.start, 2, len(self.spans)))


def _all_but_last(trace: Trace, by: Unit) -> list[Span]:
    """The last is usually the question. A template's own system message is no second span."""
    spans = spans_before(trace, len(trace.prompt_tokens), by)[:-1]
    params, turns = trace.info.params, trace.info.turns
    built_in = [turn.end for turn in turns[:1] if turn.message is None and not (params and params.tools)]
    if spans and spans[-1][1] > max(built_in, default=0):
        return spans
    finer = " or choose a smaller unit" * (by != "token")
    message = (
        f"This prompt is one {by}, which is taken as the question, so there is nothing to set the answer "
        f"against. Put documents before the question{finer}."
    )
    raise InvalidInput.of("by", message)
