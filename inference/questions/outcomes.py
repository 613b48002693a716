"""Outcomes: the answers that a trace comes to when it is sampled again from some of its steps.

Comparing steps shows where an answer was decided. This is the forking-paths analysis of Bigelow and
others (2024).
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, Self

from msgspec import Struct

from inference import fields
from inference.answer_rule import ANSWER_RULE, DEFAULT_RULE, Answer, take_answer
from inference.errors import InvalidInput, Unsupported, check_index
from inference.format.reply import reply_of
from inference.format.rounding import rounded_number
from inference.format.trace import Count, Index, ModelShape, Probability, Token, Trace
from inference.intervals import wilson_interval
from inference.params import FIELDS, Params
from inference.questions.base import BaseQuestion, Dimensions, Sequence, check_sweep
from inference.questions.resampling import params_after
from inference.questions.spans import spans_before
from inference.requests import Limits, Sample

MAX_SAMPLES = 256
MAX_STEPS = 32
# Behind a server, each sample is a call.
MAX_CALLS = 1024
# The most samples that are decoded together.
BATCH_SAMPLES = 64
SUGGESTED_SENTENCES, SUGGESTED_FORKS = 4, 2
STRONG_RUNNER_UP = 0.15


class AnswerGroup(Struct, frozen=True):
    """The samples that gave one answer, or with null none. Answers are the same if their `key`s are.

    `interval` is Wilson's, at 95 %, for their share. `example` is the text that the first of `seeds` gave.
    """

    answer: str | None
    key: str | None
    count: Count
    interval: tuple[Probability, Probability]
    seeds: list[Index]
    example: str


class StepOutcomes(Struct, frozen=True):
    """With the steps before `step` kept. The largest group is first."""

    step: Index
    groups: list[AnswerGroup]


class Outcomes(Struct, frozen=True):
    """`answer` and `key` are the trace's own.

    `suggested_steps` are where to look first for the step that decided it: the starts of some sentences,
    and both sides of the tokens that had the strongest runner-up.
    """

    answer: str | None
    key: str | None
    samples: Count
    temperature: float
    steps: list[StepOutcomes]
    suggested_steps: list[Index]


@dataclass(frozen=True)
class OutcomesQuery:
    """Sample the trace again from some of its steps, and count the answers.

    Each sample is what `rerun/` gives with `from_step`, the temperature and its seed. While this runs, its
    202 gives `progress`. For a model behind a server, GET only reads a result, and POST starts the sampling.
    """

    steps: tuple[int, ...] | None = fields.declare(
        fields.Indices(f"Up to {MAX_STEPS} steps. The text before each is kept. By default, step 0."), None
    )
    samples: int = fields.declare(
        fields.Integer("How many samples to draw from each step.", minimum=1, maximum=MAX_SAMPLES), 32
    )
    answer: str = fields.declare(ANSWER_RULE, DEFAULT_RULE)
    temperature: float | None = fields.declare(
        replace(FIELDS["temperature"].rule, help="By default the trace's own, or 1 if it was greedy."), None
    )


class OutcomesQuestion(BaseQuestion, frozen=True, tag="outcomes"):
    """`params` are those of the samples but for the seed, and `lengths` their `max_new_tokens` by step.

    Sample `cell` is from `steps[cell // samples]`, with `seeds[cell % samples]`.
    """

    answer_type = Outcomes
    capability = "sampling"
    computed_by = "inference.probes.outcomes:outcomes"
    query_type = OutcomesQuery
    is_sweep = True
    steps: list[int]
    samples: int
    answer: str
    params: Params
    has_own_temperature: bool
    prompt_length: int
    lengths: list[int]
    own_reply: str
    suggested_steps: list[int]

    @property
    def seeds(self) -> list[int]:
        """The same at every step, so that two steps differ by their text and not by luck.

        The trace's own seed is left out, as it would only repeat the trace.
        """
        return list(islice((seed for seed in count(1) if seed != self.params.seed), self.samples))

    @property
    def cells(self) -> int:
        return len(self.steps) * self.samples

    @staticmethod
    def sequence_of(trace: Trace) -> Sequence:
        """A server is sent its own steps, which may have no ids."""
        return Sequence(str(trace.info.model.alias), []) if trace.info.server else Sequence.of(trace)

    def check(self, shape: ModelShape | None, limits: Limits) -> None:
        """A model behind a server has no shape."""
        advice = "Ask for fewer samples or steps."
        if shape is not None:
            check_sweep("samples", self.samples * sum(self.lengths), shape, limits, advice)
        elif self.cells > MAX_CALLS:
            message = f"This would make {self.cells:,} calls to a server, and the limit is {MAX_CALLS:,}."
            raise InvalidInput.of("samples", f"{message} {advice}", code="sweep_too_large")

    @classmethod
    def from_query(cls, query: OutcomesQuery, *traces: Trace) -> Self:
        (trace,) = traces
        if trace.info.params is None or trace.info.model.alias is None:
            raise Unsupported("This trace was imported, so it cannot be sampled again. Score its text first.")
        steps = sorted(set(query.steps or [0]))
        if len(steps) > MAX_STEPS:
            raise InvalidInput.of("steps", f"steps may hold at most {MAX_STEPS}; found {len(steps):,}.")
        check_index("steps", steps[-1], len(trace.steps))
        by_step = [params_after(trace, trace.info.params, step) for step in steps]
        usual = by_step[0].temperature or 1.0
        temperature = usual if query.temperature is None else query.temperature
        return cls(
            cls.sequence_of(trace),
            steps,
            query.samples,
            query.answer,
            replace(by_step[0], temperature=temperature),
            temperature != usual,
            len(trace.prompt_tokens),
            [params.max_new_tokens for params in by_step],
            reply_of(trace).text,
            _suggested_steps(trace),
        )

    def to_query(self) -> OutcomesQuery:
        temperature = self.params.temperature
        # As JavaScript spells it.
        spelled = int(temperature) if temperature % 1 == 0 else temperature
        given = spelled if self.has_own_temperature else None
        return OutcomesQuery(tuple(self.steps), self.samples, self.answer, given)

    def dimensions(self, answer: Outcomes, shape: Any) -> Iterator[Dimensions]:
        if [one.step for one in answer.steps] != self.steps or answer.samples != self.samples:
            raise InvalidInput("The steps or the samples of its outcomes are not those of their question.")
        for one in answer.steps:
            if sum(group.count for group in one.groups) != self.samples:
                raise InvalidInput(f"The counts of its outcomes at step {one.step} do not add up.")
            for group in one.groups:
                yield Dimensions("An outcome's seeds", group.seeds, (group.count,))

    def own_answer(self) -> Answer | None:
        return take_answer(self.answer, self.own_reply)

    def counted(self, samples: Mapping[int, Sample]) -> Outcomes:
        """The answer, from every cell's sample."""
        own, seeds = self.own_answer(), self.seeds
        found = {reply: take_answer(self.answer, reply) for reply in {one.reply for one in samples.values()}}
        # One spelling stands for each answer at all steps: the trace's own, or else the first.
        spellings = {own.key: own.text} if own else {}
        steps = []
        for place, step in enumerate(self.steps):
            members: dict[str | None, list[tuple[int, Sample]]] = {}
            for cell, seed in enumerate(seeds, place * self.samples):
                if answer := found[samples[cell].reply]:
                    spellings.setdefault(answer.key, answer.text)
                members.setdefault(answer.key if answer else None, []).append((seed, samples[cell]))
            groups = [
                self._group(key, None if key is None else spellings[key], group)
                for key, group in members.items()
            ]
            steps.append(StepOutcomes(step, sorted(groups, key=lambda group: -group.count)))
        text, key = (own.text, own.key) if own else (None, None)
        return Outcomes(text, key, self.samples, self.params.temperature, steps, self.suggested_steps)

    def _group(self, key: str | None, answer: str | None, members: list[tuple[int, Sample]]) -> AnswerGroup:
        low, high = map(rounded_number, wilson_interval(len(members), self.samples))
        seeds = [seed for seed, _ in members]
        return AnswerGroup(answer, key, len(members), (low, high), seeds, members[0][1].text)


def _suggested_steps(trace: Trace) -> list[int]:
    start, end = len(trace.prompt_tokens), len(trace.tokens)
    sentences = [first - start for first, _ in spans_before(trace, end, "sentence", (start, end))][1:]
    stride = max(1, math.ceil(len(sentences) / SUGGESTED_SENTENCES))
    rivals = {step: _runner_up(token) for step, token in enumerate(trace.steps)}
    strongest = sorted(rivals, key=lambda step: -rivals[step])[:SUGGESTED_FORKS]
    forks = [step + side for step in strongest if rivals[step] >= STRONG_RUNNER_UP for side in (0, 1)]
    return sorted({*sentences[stride // 2 :: stride], *forks} - {0, len(trace.steps)})


def _runner_up(token: Token) -> float:
    """The most probability that one other token can have had."""
    if token.logprob is None:
        return float(token.forced)
    if token.top_logprob is not None and token.top_logprob > token.logprob:
        return math.exp(token.top_logprob)
    return min(math.exp(token.logprob), -math.expm1(token.logprob))
