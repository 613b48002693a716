"""The 95 % interval of a share, which studies and samples both give."""

import math
from statistics import NormalDist

Interval = tuple[float, float]

SIGNIFICANCE = 0.05
UPPER_QUANTILE = 1 - SIGNIFICANCE / 2


def wilson_interval(successes: int, count: int) -> Interval:
    z = NormalDist().inv_cdf(UPPER_QUANTILE)
    centre = (successes + z**2 / 2) / (count + z**2)
    reach = z * math.sqrt(successes * (count - successes) / count + z**2 / 4) / (count + z**2)
    return centre - reach if successes else 0.0, centre + reach if successes < count else 1.0
