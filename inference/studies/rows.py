"""A study's rows: what was measured of one case under one variant. Stored as JSON in this shape."""

import math
from collections.abc import Iterable, Mapping, Sequence

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import force_setattr, replace

from inference.errors import HeatmapError
from inference.format.rounding import rounded_number
from inference.format.summary import summarize
from inference.format.trace import Trace
from inference.questions.divergence import ListedStep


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
    # A label's name, or without labels the right answer.
    expected: str | None = None
    # With labels. These hold labels' names.
    logprobs: dict[str, float | None] | None = None
    # Each label's likeliest spelling. A label whose option is empty in this case has none.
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
    # With labels: as `predicted` and `correct`, by log-probability per byte. They follow from the above.
    predicted_per_byte: str | None = None
    correct_per_byte: bool | None = None
    # What a server listed at each step. It is stored for the divergence, and `rows/` leaves it out.
    listed: list[ListedStep] | UnsetType = UNSET
    # Without labels: what the study's rule took from the reply, and whether that ran out of tokens.
    answer: str | None = None
    is_cut_off: bool | None = None
    # Of the answer's own tokens, or the predicted label's share among the labels.
    probability: float | None = None

    def __post_init__(self) -> None:
        if self.predicted is not None and self.probability is None:
            in_row = [(self.logprobs or {}).get(name) for name in self.spellings or self.logprobs or ()]
            force_setattr(self, "probability", _share_of_best(in_row))
        if self.predicted is not None and self.predicted_per_byte is None:
            best = _best_per_byte(self.logprobs or {}, self.spellings or {})
            force_setattr(self, "predicted_per_byte", best)
            force_setattr(self, "correct_per_byte", best == self.expected if best and self.expected else None)

    @property
    def scored_tokens(self) -> int | None:
        """How many tokens `perplexity` is over."""
        return None if self.tokens is None else sum(token.logprob is not None for token in self.tokens)

    @property
    def has_answer(self) -> bool | None:
        """None unless an answer was looked for in a reply."""
        return None if self.is_cut_off is None else self.answer is not None


def _share_of_best(logprobs: Sequence[float | None]) -> float | None:
    known = [logprob for logprob in logprobs if logprob is not None]
    if not known or len(known) < len(logprobs):
        return None
    best = max(known)
    return rounded_number(1 / sum(math.exp(logprob - best) for logprob in known))


def _best_per_byte(logprobs: Mapping[str, float | None], spellings: Mapping[str, str]) -> str | None:
    """As in lm-evaluation-harness, the space between the prompt and an option is not counted."""
    scores = {}
    for name, text in spellings.items():
        if (logprob := logprobs.get(name)) is None:
            return None
        scores[name] = logprob / max(1, len(text.removeprefix(" ").encode()))
    return max(scores, key=scores.__getitem__, default=None)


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
    absent: Iterable[str] = (),
) -> Row:
    """`is_decided` is false if a label whose log-probability is unknown may be the likeliest.

    The labels in `absent` take no part in this row.
    """
    known = {name: logprob for name, logprob in logprobs.items() if logprob is not None}
    predicted = max(known, key=known.__getitem__) if known and is_decided else None
    others = [logprob for name, logprob in known.items() if name != expected]
    margin = known[expected] - max(others) if expected in known and others and is_decided else None
    return Row(
        case,
        variant,
        expected=expected,
        logprobs={
            name: rounded_number(known[name]) if name in known else None for name in (*logprobs, *absent)
        },
        spellings=spellings,
        predicted=predicted,
        correct=None if predicted is None or expected is None else predicted == expected,
        margin=None if margin is None else rounded_number(margin),
        coverage=rounded_number(min(1, sum(map(math.exp, known.values())))) if known else None,
        top_token=top_token,
    )


def generated_row(case: int, variant: int, trace: Trace) -> Row:
    """Numbers from after the temperature are left out, since a study shows its own as the model's."""
    steps = [replace(one, logprob=None) for one in trace.steps] if trace.info.basis == "raw" else trace.steps
    tokens = [RowToken(one.token_id, one.token, one.text, one.logprob, one.special) for one in steps]
    scored = [token for token in tokens if token.logprob is not None]
    perplexity = summarize(steps).perplexity
    return Row(
        case,
        variant,
        text=trace.info.text,
        tokens=tokens,
        perplexity=perplexity and rounded_number(perplexity),
        least_likely_token=min(scored, key=lambda token: token.logprob or 0, default=None),
    )
