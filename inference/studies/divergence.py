"""The divergence between two variants over a study: its query, its answer and its running sums. No torch."""

import heapq
import math
from dataclasses import dataclass
from typing import Any, ClassVar

from msgspec import Struct

from inference.errors import InvalidInput, Unsupported, check_index
from inference.fields import Index, declare
from inference.format.rounding import rounded_number
from inference.format.trace import Hex
from inference.intervals import Interval
from inference.questions import Sequence
from inference.questions.divergence import ComparedToken
from inference.studies.definition import Definition
from inference.studies.left_out import CaseTally, LeftOut
from inference.studies.statistics import clustered_interval

# The tokens of the cases that are measured together. The work can pause only between two such blocks.
BLOCK_TOKENS = 1536
WORST_TOKENS = 20
QUANTILE = 0.99


class WorstToken(Struct, frozen=True):
    """`position` counts through a's prompt and on, and is null behind a server, where only `step` is known.

    `before` is the end of the text that it follows. `candidates` has it and each side's likeliest token.
    """

    case: int
    step: int
    position: int | None
    token: str
    bytes: Hex | None
    before: str
    kl: float
    same_top: bool | None
    candidates: list[ComparedToken]


class StudyDivergence(Struct, frozen=True):
    """KL(a ‖ b) in nats, over the `tokens` tokens of a's texts in `cases` cases.

    `kl_interval` is at 95 %, clustered by case, and one case has none. `same_top` is the share of the tokens
    at which both have the same likeliest token. Both perplexities are on a's texts. With `is_lower_bound`, a
    is behind a server, and the true divergences are at least these.
    """

    tokens: int
    mean_kl: float
    kl_interval: Interval | None
    p99_kl: float
    same_top: float | None
    perplexity_a: float | None
    perplexity_b: float | None
    worst: list[WorstToken]
    is_lower_bound: bool
    cases: int
    left_out: list[LeftOut]


@dataclass(frozen=True)
class StudyDivergenceQuery:
    a: int = declare(Index("The variant whose texts are read, and whose distribution is the reference."), 0)
    b: int = declare(Index("The variant that is compared with it."), 1)

    def check(self, definition: Definition) -> None:
        if len(definition.variants) < 2:
            raise Unsupported("A divergence is between two variants, and this study has only one.")
        check_index("a", self.a, len(definition.variants))
        check_index("b", self.b, len(definition.variants))
        if self.a == self.b:
            raise InvalidInput.of("b", "a and b must be two different variants.")


class DivergenceWork(Struct, frozen=True):
    """It names the study and holds none of its cases, which the worker reads a few at a time.

    `sequences` only name the local models: a's unless it is behind a server, and then b's.
    """

    is_sweep: ClassVar[bool] = True
    answer_type: ClassVar[Any] = StudyDivergence
    study: str
    a: int
    b: int
    sequences: tuple[Sequence, ...]


class Tally(CaseTally):
    """All that is kept of the cases so far. Its size depends on the limit on tokens, and not on the cases."""

    tokens: int = 0
    # Sums over the cases of s, s², s × n and n², where a case has n tokens whose divergences add up to s.
    kl: float = 0.0
    kl_squared: float = 0.0
    kl_by_tokens: float = 0.0
    tokens_squared: int = 0
    # Of the tokens at which a's likeliest is known: how many there are, and how many agree.
    tops: int = 0
    same_tops: int = 0
    # Of the tokens whose probability both sides give.
    scored: int = 0
    logprob_a: float = 0.0
    logprob_b: float = 0.0
    # A heap of the largest divergences, enough of them for an exact quantile.
    largest: list[float] = []
    worst: list[WorstToken] = []
    # The tokens that the models have read, prompts included.
    read: int = 0

    def add_case(self, divergences: list[float], most_tokens: int) -> None:
        total, count = math.fsum(divergences), len(divergences)
        self.cases += 1
        self.tokens += count
        self.kl += total
        self.kl_squared += total**2
        self.kl_by_tokens += total * count
        self.tokens_squared += count**2
        room = math.ceil((1 - QUANTILE) * most_tokens) + 2
        for kl in divergences:
            (heapq.heappush if len(self.largest) < room else heapq.heappushpop)(self.largest, kl)

    def add_token(self, same_top: bool | None, logprob_a: float | None, logprob_b: float) -> None:
        self.tops += same_top is not None
        self.same_tops += bool(same_top)
        if logprob_a is not None:
            self.scored += 1
            self.logprob_a += logprob_a
            self.logprob_b += logprob_b

    def is_among_worst(self, kl: float) -> bool:
        return len(self.worst) < WORST_TOKENS or kl > self.worst[-1].kl

    def add_worst(self, token: WorstToken) -> None:
        self.worst = sorted([*self.worst, token], key=lambda one: (-one.kl, one.case, one.step))
        del self.worst[WORST_TOKENS:]

    def result(self, *, is_lower_bound: bool) -> StudyDivergence:
        if not self.tokens:
            raise self.no_cases_error()
        mean = self.kl / self.tokens
        spread = self.kl_squared - 2 * mean * self.kl_by_tokens + mean**2 * self.tokens_squared
        interval = clustered_interval(mean, max(0.0, spread), self.cases, self.tokens)
        return StudyDivergence(
            tokens=self.tokens,
            mean_kl=rounded_number(mean),
            kl_interval=interval and (rounded_number(max(0.0, interval[0])), rounded_number(interval[1])),
            p99_kl=rounded_number(self._quantile()),
            same_top=rounded_number(self.same_tops / self.tops) if self.tops else None,
            perplexity_a=self._perplexity(self.logprob_a),
            perplexity_b=self._perplexity(self.logprob_b),
            worst=self.worst,
            is_lower_bound=is_lower_bound,
            cases=self.cases,
            left_out=self.list_left_out(),
        )

    def _quantile(self) -> float:
        """Interpolated between its two neighbours, as NumPy's is."""
        falling = sorted(self.largest, reverse=True)
        share, place = math.modf((1 - QUANTILE) * (self.tokens - 1))
        above, below = falling[int(place)], falling[min(int(place) + 1, len(falling) - 1)]
        return above + share * (below - above)

    def _perplexity(self, logprob: float) -> float | None:
        """None if it is unknown, or past what a float holds."""
        is_known = self.scored and -logprob / self.scored < 700
        return rounded_number(math.exp(-logprob / self.scored)) if is_known else None
