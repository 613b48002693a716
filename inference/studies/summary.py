"""What a study found, from the rows that it has so far."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from inference.intervals import SIGNIFICANCE, Interval, wilson_interval
from inference.studies.definition import PLACEHOLDER, Definition
from inference.studies.reliability import Reliability, reliability_of
from inference.studies.rows import Row
from inference.studies.statistics import mcnemar_p, paired_interval, t_interval

# Below this, the labels miss most of what the model wants to say.
LOW_COVERAGE = 0.1
TOP_TOKENS = 5
MOST_BINS = 24


class Outcome(NamedTuple):
    """As much of a row as a summary needs."""

    case: int
    variant: int
    is_failed: bool
    expected: str | None
    predicted: str | None
    correct: bool | None
    margin: float | None
    coverage: float | None
    top_token: str | None
    perplexity: float | None
    scored_tokens: int | None
    correct_per_byte: bool | None
    probability: float | None
    has_answer: bool | None
    is_cut_off: bool | None

    @classmethod
    def of(cls, row: Row) -> "Outcome":
        copied = (getattr(row, name) for name in cls._fields[3:])
        return cls(row.case, row.variant, row.error is not None, *copied)


class TokenCount(Struct, frozen=True):
    token: str
    count: int


class VariantSummary(Struct, frozen=True):
    """Of its `rows` so far, some `failed`, and on a server some are `unknown`: no label can be called best.

    `graded` rows have a text in `expected`, and `ungraded` ones leave it blank. `accuracy` is `correct` ÷
    `graded`, so a failed or unknown row is not right. `scored` counts the graded rows that are neither.
    Where spellings hold a column, `accuracy_per_byte` chooses each row's label by its log-probability
    per byte. Intervals are at 95 %. Without labels, `answered` and `unanswered` count the replies with and
    without an answer, and `cut_off` those that ran out of tokens and are wrong or have none.
    `confusion` counts rows by expected and then by predicted label. `margin_counts` has a bin between each
    two `margin_edges`. `mean_perplexity` is over the tokens of all rows together, and can be compared only
    with that of the variants in `same_text_as`, which scored the very same texts.
    """

    name: str
    model: str
    revision: str | None
    rows: int
    failed: int
    unknown: int
    scored: int
    correct: int
    accuracy: float | None
    accuracy_interval: Interval | None
    mean_margin: float | None
    margin_interval: Interval | None
    margin_counts: list[int]
    confusion: dict[str, dict[str, int]]
    predicted_counts: dict[str, int]
    mean_coverage: float | None
    low_coverage_rows: int
    top_tokens: list[TokenCount]
    mean_perplexity: float | None
    graded: int
    ungraded: int
    expected_counts: dict[str, int]
    accuracy_per_byte: float | None
    accuracy_per_byte_interval: Interval | None
    same_text_as: list[int]
    half_precision: str | None = None
    answered: int = 0
    unanswered: int = 0
    cut_off: int = 0
    reliability: Reliability | None = None
    # The likeliest tokens of the rows with low coverage, but for those that already spell a label.
    missed_tokens: list[str] = []


class Comparison(Struct, frozen=True):
    """Variants `a` and `b` on the graded `cases` that both have run. `difference` is b's accuracy less a's.

    `only_a` and `only_b` count the cases that just that one got right. `p_value` is the exact McNemar test's,
    and `is_significant` says that it is below 0.05. The 95 % interval excludes 0 exactly then.
    """

    a: int
    b: int
    cases: int
    only_a: int
    only_b: int
    difference: float
    difference_interval: Interval
    p_value: float
    is_significant: bool


class StudySummary(Struct, frozen=True):
    """`margin_edges` are evenly spaced, and 0 is one of them."""

    variants: list[VariantSummary]
    comparisons: list[Comparison]
    margin_edges: list[float]


def summarize_rows(definition: Definition, rows: Iterable[Row]) -> StudySummary:
    return summarize_outcomes(definition, map(Outcome.of, rows))


def summarize_outcomes(definition: Definition, outcomes: Iterable[Outcome]) -> StudySummary:
    by_variant: list[list[Outcome]] = [[] for _ in definition.variants]
    for outcome in outcomes:
        by_variant[outcome.variant].append(outcome)
    edges = _edges([one.margin for own in by_variant for one in own if one.margin is not None])
    verdicts = [
        {one.case: bool(one.correct) for one in own if one.expected is not None} for own in by_variant
    ]
    texts = [_texts_of(definition, index, own) for index, own in enumerate(by_variant)]
    pairs = itertools.combinations(range(len(verdicts)), 2)
    return StudySummary(
        variants=[
            _summarize_variant(definition, index, own, edges, _same_text_as(index, texts))
            for index, own in enumerate(by_variant)
        ],
        comparisons=[found for a, b in pairs if (found := _compare(a, b, verdicts))],
        margin_edges=edges,
    )


def _summarize_variant(
    definition: Definition, index: int, rows: list[Outcome], edges: list[float], same_text_as: list[int]
) -> VariantSummary:
    variant, labels = definition.variants[index], list(definition.labels)
    ran = [row for row in rows if not row.is_failed]
    graded = [row for row in rows if row.expected is not None]
    verdicts = [row.correct for row in graded if row.correct is not None]
    accuracy, accuracy_interval = _accuracy([row.correct for row in graded])
    by_byte = [row.correct_per_byte for row in graded]
    has_per_byte = definition.has_options and any(verdict is not None for verdict in by_byte)
    per_byte, per_byte_interval = _accuracy(by_byte if has_per_byte else [])
    expected = Counter(row.expected for row in graded)
    margins = [row.margin for row in ran if row.margin is not None]
    coverages = [row.coverage for row in ran if row.coverage is not None]
    predicted = Counter(row.predicted for row in ran)
    pairs = Counter((row.expected, row.predicted) for row in ran)
    low_coverage = [row for row in ran if row.coverage is not None and row.coverage < LOW_COVERAGE]
    spellings = {spelling for own in definition.labels.values() for spelling in own}
    return VariantSummary(
        name=variant.name,
        model=variant.params.model or "",
        revision=variant.revision,
        half_precision=variant.half_precision,
        rows=len(rows),
        failed=len(rows) - len(ran),
        unknown=predicted[None] if labels else 0,
        scored=len(verdicts),
        correct=sum(verdicts),
        accuracy=accuracy,
        accuracy_interval=accuracy_interval,
        mean_margin=_mean(margins),
        margin_interval=t_interval(margins),
        margin_counts=np.histogram(margins, edges)[0].tolist() if edges else [],
        confusion={one: {other: pairs[one, other] for other in labels} for one in labels} if verdicts else {},
        predicted_counts={name: predicted[name] for name in labels},
        mean_coverage=_mean(coverages),
        low_coverage_rows=len(low_coverage),
        top_tokens=_top_tokens(ran),
        missed_tokens=[
            top.token for top in _top_tokens(row for row in low_coverage if row.top_token not in spellings)
        ],
        mean_perplexity=_pooled_perplexity(ran),
        graded=len(graded),
        ungraded=0 if definition.expected is None else len(rows) - len(graded),
        expected_counts={name: expected[name] for name in labels} if graded else {},
        accuracy_per_byte=per_byte,
        accuracy_per_byte_interval=per_byte_interval,
        same_text_as=same_text_as,
        answered=sum(row.has_answer is True for row in ran),
        unanswered=sum(row.has_answer is False for row in ran),
        cut_off=sum(row.correct is False or not row.has_answer for row in ran if row.is_cut_off),
        reliability=reliability_of(
            [(row.probability, bool(row.correct)) for row in graded if row.probability is not None]
        ),
    )


def _top_tokens(rows: Iterable[Outcome]) -> list[TokenCount]:
    counts = Counter(row.top_token for row in rows if row.top_token is not None)
    commonest = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))[:TOP_TOKENS]
    return [TokenCount(*entry) for entry in commonest]


def _accuracy(verdicts: list[bool | None]) -> tuple[float | None, Interval | None]:
    """A row with no verdict is not right."""
    right, count = verdicts.count(True), len(verdicts)
    return (right / count, wilson_interval(right, count)) if count else (None, None)


def _pooled_perplexity(rows: list[Outcome]) -> float | None:
    texts = [(row.perplexity, row.scored_tokens) for row in rows if row.perplexity and row.scored_tokens]
    if not texts:
        return None
    return math.exp(fmean([math.log(value) for value, _ in texts], [tokens for _, tokens in texts]))


def _texts_of(definition: Definition, index: int, rows: list[Outcome]) -> object:
    """Equal for two variants that scored the same texts in as many tokens. None if it wrote its own."""
    params = definition.variants[index].params
    lengths = {row.case: row.scored_tokens for row in rows if row.scored_tokens}
    if not (params.is_scoring and lengths):
        return None
    if params.continuation is None:
        return params.model, params.continuation_token_ids, lengths
    return PLACEHOLDER.split(params.continuation)[::2], definition.sources_in(params.continuation), lengths


def _same_text_as(index: int, texts: list[object]) -> list[int]:
    return [other for other, own in enumerate(texts) if other != index and own and own == texts[index]]


def _compare(a: int, b: int, verdicts: list[dict[int, bool]]) -> Comparison | None:
    table = Counter((right, verdicts[b][case]) for case, right in verdicts[a].items() if case in verdicts[b])
    if not (count := table.total()):
        return None
    only_a, only_b = table[True, False], table[False, True]
    interval = paired_interval(count, only_a, only_b)
    p = mcnemar_p(only_a, only_b)
    return Comparison(a, b, count, only_a, only_b, (only_b - only_a) / count, interval, p, p < SIGNIFICANCE)


def _edges(margins: list[float]) -> list[float]:
    """Bins of a round width that cover the margins and 0."""
    if not margins:
        return []
    low, high = min(0, *margins), max(0, *margins)
    least = max(high - low, 1e-3) / (MOST_BINS - 2)
    unit = 10.0 ** math.floor(math.log10(least))
    width = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= least)
    return [round(n * width, 9) for n in range(math.floor(low / width), math.floor(high / width) + 2)]


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
