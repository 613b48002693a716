"""Next-token distributions over one row of logits.

Sorting a whole vocabulary costs as much as several layers of a small model. So only its likeliest part
is sorted, and that one order serves every filter and every temperature.
"""

import math

import numpy as np
from numpy.typing import NDArray

from inference.errors import InferenceFailed

Floats = NDArray[np.floating]
Ids = NDArray[np.intp]
Mask = NDArray[np.bool_]

# exp(-80) adds nothing to a float32 sum, and below it lie denormals, which are slow.
LOWEST_EXPONENT = -80.0
LOWEST_TEMPERATURE = 1e-30
# The logit of a token that is not legal: finite, and below any that a penalty can give.
ILLEGAL = np.float32(-2e30)
# Every so many logits are sorted first, to guess where the likeliest part ends.
SAMPLE_STRIDE = 64


class Ranking:
    """Logits in order, likeliest first. Equal ones are ordered by id, and those not `legal` come last."""

    def __init__(self, logits: Floats, legal: Mask | None = None) -> None:
        self.legal = legal
        self.count = len(logits) if legal is None else int(np.count_nonzero(legal))
        self.logits = logits = logits if legal is None else np.where(legal, logits, ILLEGAL)
        self.best_id = int(logits.argmax())
        self.best, self.worst = float(logits[self.best_id]), float(logits.min())
        if not math.isfinite(self.best - self.worst):
            raise InferenceFailed(
                "The model gave numbers that are not finite. In half precision that is an overflow: "
                "run it in float32 or bfloat16."
            )
        self._sample = np.sort(logits[::SAMPLE_STRIDE])[::-1]
        self._sorted = logits[:0]

    def highest(self, count: int) -> Floats:
        """The `count` highest logits, descending."""
        place = count // SAMPLE_STRIDE + 4
        while len(self._sorted) < min(count, len(self.logits)):
            floor = self._sample[place] if place < len(self._sample) else self.worst
            if floor == ILLEGAL and count <= self.count:
                floor = ILLEGAL / 4 * 3
            self._sorted = np.sort(self.logits[(self.logits >= floor).nonzero()])[::-1]
            place += place // 4 + 4
        return self._sorted[:count]

    def rank(self, token_id: int) -> int:
        """1 + the count of strictly likelier tokens."""
        return int(np.count_nonzero(self.logits > self.logits[token_id])) + 1

    def leaders(self, count: int) -> Ids:
        """The ids of the `count` likeliest tokens, in id order."""
        if count >= len(self.logits):
            return np.arange(len(self.logits))
        if self.legal is not None and count == self.count:
            return self.legal.nonzero()[0]
        threshold = self.highest(count)[-1]
        ids = (self.logits >= threshold).nonzero()[0]
        if surplus := len(ids) - count:
            ids = np.delete(ids, (self.logits[ids] == threshold).nonzero()[0][-surplus:])
        return ids

    def top(self, count: int) -> Ids:
        """The ids of the `count` likeliest tokens, likeliest first."""
        ids = self.leaders(count)
        return ids[np.argsort(-self.logits[ids], kind="stable")]


class Softmax:
    """softmax(logits / temperature) over the `kept` likeliest tokens; the rest have probability 0."""

    def __init__(self, ranking: Ranking, temperature: float = 1.0, kept: int | None = None) -> None:
        self.ranking = ranking
        self.temperature = max(temperature, LOWEST_TEMPERATURE)
        self.kept = ranking.count if kept is None else kept
        exponents = self._exponents(ranking.logits if kept is None else ranking.highest(kept))
        weights = np.exp(exponents)
        # The best token's weight is 1. Summing the rest apart keeps the digits of a probability near 1.
        weights[ranking.best_id if kept is None else 0] = 0
        rest = float(weights.sum())
        self._total, self.log_total = 1 + rest, math.log1p(rest)
        exponents *= weights
        self.entropy = max(0.0, self.log_total - float(exponents.sum()) / self._total)

    def logprobs(self, ids: Ids) -> Floats:
        """In float64, with no floor. Meaningful for kept tokens only."""
        gaps = self.ranking.logits[ids].astype(np.float64) - self.ranking.best
        return gaps / self.temperature - self.log_total

    def mass_of(self, part: "Softmax") -> float:
        """The probability of all the tokens of `part`, which has the same logits and fewer legal ones."""
        gap = (part.ranking.best - self.ranking.best) / self.temperature
        return min(1.0, math.exp(gap + part.log_total - self.log_total))

    def count_holding(self, mass: float, at_most: int) -> int:
        """The fewest leading tokens whose probabilities reach `mass`, or `at_most`."""
        at_most = min(at_most, self.kept)
        if mass >= 1:
            return at_most
        count = 256
        while True:
            weights = np.exp(self._exponents(self.ranking.highest(min(count, at_most))))
            running = weights.cumsum(dtype=np.float64)
            if running[-1] >= mass * self._total or count >= at_most:
                return min(int(running.searchsorted(mass * self._total)) + 1, at_most)
            count *= 4

    def _exponents(self, logits: Floats) -> Floats:
        exponents, lowest = logits - self.ranking.best, LOWEST_EXPONENT * self.temperature
        if self.ranking.worst - self.ranking.best < lowest:
            np.maximum(exponents, lowest, out=exponents)
        if self.temperature != 1:
            exponents /= self.temperature
        return exponents
