"""The reliability plot's numbers, against a count by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from inference.studies.reliability import reliability_of

ANSWERS = [
    (0.0, False),
    (0.29, False),
    (0.3, True),
    (0.55, False),
    (0.9, True),
    (0.92, False),
    (0.98, True),
    (1.0, True),
]


def test_eight_answers_counted_by_hand():
    found = reliability_of(ANSWERS)
    assert [(one.low, one.count, one.correct) for one in found.bins] == [
        (0, 1, 0),
        (0.2, 2, 1),
        (0.5, 1, 0),
        (0.8, 1, 1),
        (0.9, 3, 2),
    ]
    assert [one.mean_probability for one in found.bins] == pytest.approx([0, 0.295, 0.55, 0.9, 2.9 / 3])
    assert found.calibration_error == pytest.approx((0 + 0.41 + 0.55 + 0.1 + 0.9) / 8)
    counts = {
        at: (found.thresholds[at].count, found.thresholds[at].correct) for at in (0, 28, 29, 89, 90, 99)
    }
    assert counts == {0: (8, 4), 28: (7, 4), 29: (6, 4), 89: (4, 3), 90: (3, 2), 99: (1, 1)}
    assert found.thresholds[90].accuracy_interval == pytest.approx(
        binomtest(2, 3).proportion_ci(method="wilson")
    )


def test_with_no_answers_there_is_nothing_to_claim():
    assert reliability_of([]) is None
    assert reliability_of([(0.5, True)]).thresholds[50].accuracy_interval is None


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.floats(0, 1) | st.integers(0, 100).map(lambda n: n / 100), st.booleans()), min_size=1
    )
)
def test_the_bins_hold_every_answer_once_and_agree_with_the_slider(answers):
    found = reliability_of(answers)
    assert sum(one.count for one in found.bins) == len(answers)
    for tenth in range(10):
        kept, threshold = [one for one in found.bins if one.low >= tenth / 10], found.thresholds[10 * tenth]
        assert (threshold.count, threshold.correct) == (
            sum(b.count for b in kept),
            sum(b.correct for b in kept),
        )
