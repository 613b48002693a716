"""Intervals at 95 %, and a paired test.

The distributions are `scipy.special`'s, imported at first use: `scipy.stats` would cost every web process
a second and tens of megabytes.
"""

import math
from collections.abc import Sequence

import numpy as np

Interval = tuple[float, float]

UPPER_QUANTILE = 0.975


def wilson_interval(successes: int, count: int) -> Interval:
    from scipy.special import ndtri

    z = float(ndtri(UPPER_QUANTILE))
    centre = (successes + z**2 / 2) / (count + z**2)
    reach = z * math.sqrt(successes * (count - successes) / count + z**2 / 4) / (count + z**2)
    return centre - reach if successes else 0.0, centre + reach if successes < count else 1.0


def t_interval(values: Sequence[float]) -> Interval | None:
    """Student's, for the mean. One value has none."""
    from scipy.special import stdtrit

    if (count := len(values)) < 2:
        return None
    mean = float(np.mean(values))
    reach = float(stdtrit(count - 1, UPPER_QUANTILE) * np.std(values, ddof=1)) / math.sqrt(count)
    return mean - reach, mean + reach


def mcnemar_p(only_a: int, only_b: int) -> float:
    """The exact two-sided test, from the cases that just one of two variants got right."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5)))


def paired_interval(both: int, only_a: int, only_b: int, neither: int) -> Interval:
    """For b's accuracy less a's on the same cases: method 10 of Newcombe, Statist. Med. 17 (1998), 2635."""
    count = both + only_a + only_b + neither
    right_a, right_b = both + only_a, both + only_b
    a, b = right_a / count, right_b / count
    (a_low, a_high), (b_low, b_high) = wilson_interval(right_a, count), wilson_interval(right_b, count)
    agreement: float = both * neither - only_a * only_b
    if agreement > 0:
        agreement = max(0, agreement - count / 2)
    spread = math.sqrt(right_a * (count - right_a) * right_b * (count - right_b))
    correlation = agreement / spread if spread else 0

    def reach(x: float, y: float) -> float:
        return math.sqrt(max(0, x**2 - 2 * correlation * x * y + y**2))

    return b - a - reach(b - b_low, a_high - a), b - a + reach(b_high - b, a - a_low)
