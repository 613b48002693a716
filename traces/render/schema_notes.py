"""What a page says of a schema: where the model wanted something else, with both probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from inference.format.trace import Token
from traces.render.study_finding import percent

MOST_NOTES = 3


@dataclass(frozen=True)
class Overruled:
    """A step whose likeliest token was illegal. A probability that is not known is empty."""

    position: int
    token: Token
    wanted_chance: str
    chance: str
    chance_among_allowed: str


@dataclass(frozen=True)
class SchemaNotes:
    has_dictated: bool
    # The values that the schema changed most. With none, a dictated token may stand here.
    overruled: list[Overruled]
    more: int


def schema_notes(tokens: Sequence[Token], start: int = 0) -> SchemaNotes:
    """`start` is the position of the first of these tokens."""
    found = [(position, token) for position, token in enumerate(tokens, start) if token.wanted is not None]
    values = [(position, token) for position, token in found if token.text.strip() and not token.dictated]
    values.sort(key=lambda entry: -(entry[1].top_logprob or 0))
    shown = sorted(values[:MOST_NOTES], key=lambda entry: entry[0]) or found[:1]
    return SchemaNotes(
        has_dictated=any(token.dictated for token in tokens),
        overruled=[_overruled(*entry) for entry in shown],
        more=len(found) - len(shown),
    )


def _overruled(position: int, token: Token) -> Overruled:
    among = token.logprob - math.log(token.allowed) if token.logprob is not None and token.allowed else None
    return Overruled(position, token, _chance(token.top_logprob), _chance(token.logprob), _chance(among))


def _chance(logprob: float | None) -> str:
    return "" if logprob is None else percent(math.exp(min(0, logprob)))
