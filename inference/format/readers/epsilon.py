"""Trace files write log(prob + 1e-12), and may round. These take back the better of the two numbers."""

import math

# Near log(1e-12), which is -27.63, the logarithm is mostly that of the epsilon.
_NEAR_EPSILON = -20.0


def best_logprob(prob: float | None, logprob: float | None) -> float | None:
    """Unknown where the file has nothing but the epsilon."""
    if logprob is not None and logprob > _NEAR_EPSILON:
        return min(logprob, 0.0)
    if prob:
        return min(math.log(prob), 0.0)
    return logprob if logprob is not None and logprob > -27 else None


def best_prob(prob: float, logprob: float | None) -> float:
    """Rounded to six decimals, a small probability has lost the digits that its logarithm kept."""
    if prob < 1e-4 and logprob is not None and _NEAR_EPSILON < logprob < -9 and prob == round(prob, 6):
        return math.exp(logprob)
    return prob if prob < 1 else 1.0
