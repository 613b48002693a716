import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from inference.params import Params
from inference.studies.definition import Definition, Variant
from inference.studies.rows import Row, RowError, labelled_row
from inference.studies.statistics import mcnemar_p, paired_interval, t_interval, wilson_interval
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
    ("cells", "interval"), [((36, 2, 12, 0), (0.0569, 0.3404)), ((20, 2, 12, 16), (0.0562, 0.3292))]
)
def test_the_paired_interval_is_newcombes(cells, interval):
    assert paired_interval(*cells) == pytest.approx(interval, abs=6e-5)


def test_a_failed_row_is_left_out_of_its_variant_and_of_the_pairing():
    rows = [row(0, 0, 2), row(1, 0, -1), row(2, 0, -3, "n"), row(3, 0, 1)]
    rows += [row(0, 1, 1), row(1, 1, 1), row(2, 1, 4, "n"), Row(3, 1, RowError("prompt_too_long", "Long."))]
    summary = summarize_rows(DEFINITION, rows)
    (a, b), (pair,) = summary.variants, summary.comparisons
    assert (a.accuracy, a.mean_margin, b.accuracy, b.failed, b.scored) == (0.5, -0.25, 1, 1, 3)
    assert a.confusion == {"y": {"y": 2, "n": 1}, "n": {"y": 1, "n": 0}}
    assert (pair.cases, pair.only_a, pair.only_b, pair.difference, pair.p_value) == (3, 0, 2, 2 / 3, 0.5)
    assert (pair.is_significant, a.low_coverage_rows) == (False, 4)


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
