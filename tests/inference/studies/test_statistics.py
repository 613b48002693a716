import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from inference.intervals import wilson_interval
from inference.params import Params
from inference.studies.definition import Definition, Variant
from inference.studies.rows import Row, RowError, labelled_row
from inference.studies.statistics import mcnemar_p, paired_interval, t_interval
from inference.studies.summary import summarize_rows

COUNTS = st.integers(0, 3000)
DEFINITION = Definition([Variant(name, Params()) for name in "AB"], {"y": ["y"], "n": ["n"]}, "y", [], {})


def row(case, variant, margin, expected="y"):
    other = {"y": "n", "n": "y"}[expected]
    return labelled_row(case, variant, {expected: -40.0 + margin, other: -40.0}, expected, "y", {})


@given(COUNTS, COUNTS)
def test_wilson_and_mcnemar_agree_with_scipy(a, b):
    test = stats.binomtest(a, a + b + 1)
    assert wilson_interval(a, a + b + 1) == pytest.approx(test.proportion_ci(method="wilson"), abs=1e-12)
    assert mcnemar_p(a, b + 1) == pytest.approx(test.pvalue, rel=1e-6, abs=1e-200)


@pytest.mark.parametrize("count", [2, 5, 400])
def test_the_interval_of_a_mean_agrees_with_scipy(count):
    values = np.random.default_rng(count).normal(1, 3, count).tolist()
    assert t_interval(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(
    ("count", "only_a", "only_b"),
    [
        (50, 2, 12),
        (8, 0, 5),
        (8, 0, 8),
        (9, 4, 5),
        (30, 0, 0),
        (200, 30, 9),
        (20_000, 0, 400),
        (900, 400, 460),
    ],
)
def test_the_paired_interval_is_the_melded_one_by_simulation(count, only_a, only_b):
    generator = np.random.default_rng(0)

    def beta(a, b):
        return generator.beta(a, b, 200_000) if a and b else np.full(200_000, float(not b))

    def lower(losses, wins):
        lead, differing = 2 * beta(wins, losses + 1) - 1, wins + losses
        is_positive = np.quantile(lead, 0.025) > 0
        share = (
            beta(differing, count - differing + 1) if is_positive else beta(differing + 1, count - differing)
        )
        return np.quantile(share * lead, 0.025)

    low, high = lower(only_a, only_b), -lower(only_b, only_a)
    assert paired_interval(count, only_a, only_b) == pytest.approx((low, high), abs=(high - low) / 150)


# From mcnemarExactDP in R's exact2x2 1.7.0, whose root search stops at about 1e-4. The first is the example
# in its manual, from Bentur and others (2009).
@pytest.mark.parametrize(
    ("count", "only_a", "only_b", "interval"),
    [
        (21, 7, 1, (-0.5454996, 0.02044939)),
        (20, 1, 8, (0.01388163, 0.6157798)),
        (100, 10, 25, (0.0249091, 0.270298)),
        (50, 0, 0, (-0.07112174, 0.07112174)),
        (50, 0, 6, (0.007783358, 0.2430861)),
        (12, 3, 9, (-0.1437002, 0.8902515)),
        (1000, 40, 61, (0.0003514546, 0.04186887)),
        (200, 2, 9, (-0.001973021, 0.07588428)),
    ],
)
def test_the_paired_interval_is_that_of_its_authors_own_program(count, only_a, only_b, interval):
    assert paired_interval(count, only_a, only_b) == pytest.approx(interval, abs=1e-4)


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 3000))
def test_the_interval_excludes_zero_exactly_when_the_test_is_significant(only_a, only_b, alike):
    count = only_a + only_b + alike
    low, high = paired_interval(count, only_a, only_b)
    p = stats.binomtest(only_a, only_a + only_b).pvalue if only_a + only_b else 1
    assert (not low <= 0 <= high) == (p < 0.05)
    assert low < (only_b - only_a) / count < high


@pytest.mark.parametrize("chances", [(0.1, 0.3), (0.02, 0.02), (0.0, 0.5), (0.45, 0.5)])
def test_the_paired_interval_covers_the_true_difference_95_times_in_100(chances):
    count, covered = 20, 0
    for only_a in range(count + 1):
        for only_b in range(count + 1 - only_a):
            low, high = paired_interval(count, only_a, only_b)
            cells = [only_a, only_b, count - only_a - only_b]
            if low <= chances[1] - chances[0] <= high:
                covered += stats.multinomial.pmf(cells, count, [*chances, 1 - sum(chances)])
    assert covered >= 0.95


def test_a_failed_row_is_not_right_in_its_variant_or_in_the_pairing():
    rows = [row(0, 0, 2), row(1, 0, -1), row(2, 0, -3, "n"), row(3, 0, 1)]
    rows += [
        row(0, 1, 1),
        row(1, 1, 1),
        row(2, 1, 4, "n"),
        Row(3, 1, RowError("prompt_too_long", "Long."), "y"),
    ]
    summary = summarize_rows(DEFINITION, rows)
    (a, b), (pair,) = summary.variants, summary.comparisons
    assert (a.accuracy, a.mean_margin, b.accuracy, b.failed, b.scored, b.graded) == (
        0.5,
        -0.25,
        0.75,
        1,
        3,
        4,
    )
    assert b.accuracy_interval == pytest.approx(stats.binomtest(3, 4).proportion_ci(method="wilson"))
    assert a.confusion == {"y": {"y": 2, "n": 1}, "n": {"y": 1, "n": 0}}
    assert (pair.cases, pair.only_a, pair.only_b, pair.difference, pair.p_value) == (4, 1, 2, 0.25, 1)
    assert (pair.is_significant, a.low_coverage_rows) == (False, 4)


def test_accuracy_per_byte_does_not_favour_the_short_option():
    labels = {"A": [" {{a}}"], "B": [" {{b}}"]}
    definition = Definition([Variant("A", Params())], labels, "B", ["a", "b"], {"a": 0, "b": 1})
    rows = [
        # −3 ÷ 2 against −12 ÷ 24.
        labelled_row(0, 0, {"A": -3.0, "B": -12.0}, "B", "", {"A": " it", "B": " a pair of sharp scissors"}),
        # −3 ÷ 2 against −4 ÷ 3: bytes count, not characters.
        labelled_row(1, 0, {"A": -3.0, "B": -4.0}, "B", "", {"A": " it", "B": " 猫"}),
        # −1 ÷ 1 against −2.5 ÷ 3: the space before an option does not count.
        labelled_row(2, 0, {"A": -1.0, "B": -2.5}, "B", "", {"A": " a", "B": " cat"}),
        # A server did not list A, which might win per byte.
        labelled_row(3, 0, {"A": None, "B": -1.0}, "B", "", {"A": " a long one", "B": " cat"}),
    ]
    assert [one.predicted_per_byte for one in rows] == ["B", "B", "B", None]
    (variant,) = summarize_rows(definition, rows).variants
    assert (variant.accuracy, variant.accuracy_per_byte) == (0.25, 0.75)


def test_variants_that_never_differ_are_not_told_apart():
    summary = summarize_rows(DEFINITION, [row(0, 0, 2), row(0, 1, 1)])
    (pair,) = summary.comparisons
    assert (pair.p_value, summary.variants[0].margin_interval) == (1, None)
    assert pair.difference_interval[0] < 0 < pair.difference_interval[1]


@given(st.lists(st.floats(-300, 30), min_size=1, max_size=20))
def test_the_histogram_holds_every_margin_and_has_an_edge_at_zero(margins):
    rows = [row(case, 0, margin) for case, margin in enumerate(margins)]
    summary = summarize_rows(DEFINITION, rows)
    counts = summary.variants[0].margin_counts
    assert sum(counts) == len(margins) and len(counts) <= 24
    assert sum(counts[: summary.margin_edges.index(0)]) == sum(one.margin < 0 for one in rows)
