"""Can the probabilities be trusted? How often answers are right, by the probability that they were given."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from inference.intervals import Interval, wilson_interval

BINS, THRESHOLDS = 10, 100


class ProbabilityBin(Struct, frozen=True):
    """The answers whose probability is above `low` and at most `high`."""

    low: float
    high: float
    count: int
    correct: int
    mean_probability: float
    accuracy: float
    accuracy_interval: Interval


class Threshold(Struct, frozen=True):
    """`count` answers have a probability above `above`. The interval is that of `correct` ÷ `count`."""

    above: float
    count: int
    correct: int
    accuracy_interval: Interval | None


class Reliability(Struct, frozen=True):
    """Of the `count` graded rows whose answer has a probability.

    `bins` are tenths, without the empty ones, and `thresholds` has each whole percent from 0 to 99. A
    probability of 0 counts as just above it. `calibration_error` is the gap between a bin's accuracy and
    its mean probability, averaged over the rows.
    """

    count: int
    mean_probability: float
    calibration_error: float
    bins: list[ProbabilityBin]
    thresholds: list[Threshold]


def reliability_of(answers: Sequence[tuple[float, bool]]) -> Reliability | None:
    """From each answer's probability, and whether it is right."""
    if not answers:
        return None
    probabilities = np.array([probability for probability, _ in answers])
    right = np.array([is_right for _, is_right in answers])

    def above(share: float) -> NDArray[np.bool_]:
        return probabilities > (share or -1)

    def threshold(share: float) -> Threshold:
        count, correct = int(above(share).sum()), int(right[above(share)].sum())
        return Threshold(share, count, correct, wilson_interval(correct, count) if count else None)

    bins = []
    for place in range(BINS):
        low, high = place / BINS, (place + 1) / BINS
        inside = above(low) & ~above(high)
        if count := int(inside.sum()):
            correct, mean = int(right[inside].sum()), float(probabilities[inside].mean())
            bins.append(
                ProbabilityBin(
                    low, high, count, correct, mean, correct / count, wilson_interval(correct, count)
                )
            )
    return Reliability(
        count=len(answers),
        mean_probability=float(probabilities.mean()),
        calibration_error=sum(one.count * abs(one.accuracy - one.mean_probability) for one in bins)
        / len(answers),
        bins=bins,
        thresholds=[threshold(place / THRESHOLDS) for place in range(THRESHOLDS)],
    )
