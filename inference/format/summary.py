"""A whole text's likelihood, from its steps."""

import math
from collections.abc import Iterable

from msgspec import Struct

from inference.format.trace import Token


class Summary(Struct, frozen=True):
    """Over the steps whose log-probability is known. None where there is none, or it overflows."""

    total_logprob: float | None
    perplexity: float | None
    scored_steps: int


def summarize(steps: Iterable[Token]) -> Summary:
    return summarize_logprobs(token.logprob for token in steps)


def summarize_logprobs(values: Iterable[float | None]) -> Summary:
    logprobs = [logprob for logprob in values if logprob is not None]
    total = sum(logprobs)
    if not logprobs or not math.isfinite(total):
        return Summary(None, None, len(logprobs))
    loss = -total / len(logprobs)
    return Summary(total, math.exp(loss) if loss < 700 else None, len(logprobs))
