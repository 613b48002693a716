"""Intervals at 95 %, and a paired test.

The distributions are `scipy.special`'s, imported at first use: `scipy.stats` would cost every web process
a second and tens of megabytes.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from inference.intervals import SIGNIFICANCE, UPPER_QUANTILE, Interval

QUADRATURE_NODES, BISECTIONS = 192, 24


def t_interval(values: Sequence[float]) -> Interval | None:
    """Student's, for the mean. One value has none."""
    from scipy.special import stdtrit

    if (count := len(values)) < 2:
        return None
    mean = float(np.mean(values))
    reach = float(stdtrit(count - 1, UPPER_QUANTILE) * np.std(values, ddof=1)) / math.sqrt(count)
    return mean - reach, mean + reach


def clustered_interval(mean: float, spread: float, clusters: int, count: int) -> Interval | None:
    """For the mean of `count` values that come in clusters, by the cluster-robust standard error.

    `spread` is the sum over the clusters of (the cluster's sum − its size × mean)². One cluster has none.
    """
    from scipy.special import stdtrit

    if clusters < 2:
        return None
    error = math.sqrt(spread * clusters / (clusters - 1)) / count
    reach = float(stdtrit(clusters - 1, UPPER_QUANTILE)) * error
    return mean - reach, mean + reach


def mcnemar_p(only_a: int, only_b: int) -> float:
    """The exact two-sided test, from the cases that just one of two variants got right."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5)))


def paired_interval(count: int, only_a: int, only_b: int) -> Interval:
    """For b's accuracy less a's on the same `count` cases. It excludes 0 exactly when `mcnemar_p` < 0.05.

    It is Fay and Lumbard's melded interval.
    """
    return _lower_limit(count, only_a, only_b), -_lower_limit(count, only_b, only_a)


@lru_cache(1024)
def _lower_limit(count: int, losses: int, wins: int) -> float:
    """The 2.5 % quantile of T × (2B − 1), the difference of the two accuracies.

    T is the share of the cases on which the variants differ, and B the share of those that are wins. Each
    has the beta distribution whose quantile is its Clopper-Pearson limit on the side that lowers the product.
    """
    from scipy.special import betainc, betaincinv

    differing, tail = wins + losses, SIGNIFICANCE / 2
    is_positive = wins > losses and mcnemar_p(losses, wins) < SIGNIFICANCE
    t = (differing, count - differing + 1) if is_positive else (differing + 1, count - differing)
    b = (wins, losses + 1)
    if not wins:
        return -float(betaincinv(*t, 1 - tail)) if t[1] else -1.0
    if not t[1]:
        return 2 * float(betaincinv(*b, tail)) - 1
    # Averaging over the factor that varies less, relative to its size, keeps the integrand smooth.
    nodes, weights = _quadrature()
    shares, leads = betaincinv(*t, nodes), 2 * betaincinv(*b, nodes) - 1
    is_over_shares = shares.std() * abs(leads.mean()) <= leads.std() * shares.mean()

    def below(limit: float) -> float:
        if is_over_shares:
            return float(weights @ betainc(*b, np.clip((1 + limit / shares) / 2, 0, 1)))
        smaller = betainc(*t, np.clip(limit / leads, 0, 1))
        return float(weights @ np.where(leads > 0, smaller, 1 - smaller))

    low, high = (0.0, 1.0) if is_positive else (-1.0, 0.0)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if below(middle) < tail else (low, middle)
    return (low + high) / 2


@cache
def _quadrature() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_NODES)
    return (nodes + 1) / 2, weights / 2
