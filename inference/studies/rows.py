"""A study's rows: what was measured of one case under one variant. Stored as JSON in this shape."""

import math
from collections.abc import Mapping

from msgspec import Struct

from inference.errors import HeatmapError
from inference.format.rounding import rounded_number
from inference.format.summary import summarize
from inference.format.trace import Trace


class RowError(Struct, frozen=True):
    code: str
    message: str


class RowToken(Struct, frozen=True):
    """`text` is what the token adds to the running text."""

    token_id: int | None
    token: str
    text: str
    logprob: float | None
    special: bool = False


class Row(Struct, frozen=True):
    """`case` and `variant` are indices. Null means unknown, or that the study does not measure it."""

    case: int
    variant: int
    error: RowError | None = None
    # With labels. These hold labels' names.
    expected: str | None = None
    logprobs: dict[str, float | None] | None = None
    # Each label's likeliest spelling.
    spellings: dict[str, str] | None = None
    predicted: str | None = None
    correct: bool | None = None
    margin: float | None = None
    coverage: float | None = None
    top_token: str | None = None
    # Without labels.
    text: str | None = None
    tokens: list[RowToken] | None = None
    perplexity: float | None = None
    least_likely_token: RowToken | None = None


def failed_row(case: int, variant: int, error: HeatmapError, expected: str | None = None) -> Row:
    return Row(case, variant, RowError(error.code, error.message), expected)


def labelled_row(
    case: int,
    variant: int,
    logprobs: Mapping[str, float | None],
    expected: str | None,
    top_token: str | None,
    spellings: dict[str, str],
    *,
    is_decided: bool = True,
) -> Row:
    """`is_decided` is false if a label whose log-probability is unknown may be the likeliest."""
    known = {name: logprob for name, logprob in logprobs.items() if logprob is not None}
    predicted = max(known, key=known.__getitem__) if known and is_decided else None
    others = [logprob for name, logprob in known.items() if name != expected]
    margin = known[expected] - max(others) if expected in known and others and is_decided else None
    return Row(
        case,
        variant,
        expected=expected,
        logprobs={name: rounded_number(known[name]) if name in known else None for name in logprobs},
        spellings=spellings,
        predicted=predicted,
        correct=None if predicted is None or expected is None else predicted == expected,
        margin=None if margin is None else rounded_number(margin),
        coverage=rounded_number(min(1, sum(map(math.exp, known.values())))) if known else None,
        top_token=top_token,
    )


def generated_row(case: int, variant: int, trace: Trace) -> Row:
    tokens = [RowToken(one.token_id, one.token, one.text, one.logprob, one.special) for one in trace.steps]
    scored = [token for token in tokens if token.logprob is not None]
    perplexity = summarize(trace.steps).perplexity
    return Row(
        case,
        variant,
        text=trace.info.text,
        tokens=tokens,
        perplexity=perplexity and rounded_number(perplexity),
        least_likely_token=min(scored, key=lambda token: token.logprob or 0, default=None),
    )
