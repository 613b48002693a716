"""What a page says of a schema: where the model wanted something else, with both probabilities."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from inference.format.trace import Token
from traces.render.study_finding import percent

MOST_NOTES = 3
# Of a word that the schema completed.
MOST_TOKENS = 8


@dataclass(frozen=True)
class Overruled:
    """A step whose likeliest token was illegal. A probability that is not known is empty."""

    position: int
    wanted: str
    wanted_chance: str
    # The step's token, with the rest of its word if that was dictated. The chances are of all of it.
    written: str
    token_count: int
    chance: str
    chance_among_allowed: str


@dataclass(frozen=True)
class SchemaNotes:
    has_dictated: bool
    # The values whose ruled-out choice was likeliest. With none, the first such token of any kind.
    overruled: list[Overruled]


def schema_notes(tokens: Sequence[Token], start: int = 0) -> SchemaNotes:
    """`start` is the position of the first of these tokens."""
    found = [index for index, token in enumerate(tokens) if token.wanted is not None]
    values = [index for index in found if tokens[index].text.strip() and not tokens[index].dictated]
    values.sort(key=lambda index: -(tokens[index].top_logprob or 0))
    shown = sorted(values[:MOST_NOTES]) or found[:1]
    return SchemaNotes(
        has_dictated=any(token.dictated for token in tokens),
        overruled=[_overruled(start + index, *tokens[index : index + MOST_TOKENS]) for index in shown],
    )


def _overruled(position: int, first: Token, *later: Token) -> Overruled:
    rest = itertools.takewhile(lambda token: token.dictated and token.text.isalnum(), later)
    word = [first, *rest] if first.text[-1:].isalnum() else [first]
    own = [token.logprob for token in word]
    allowed = [-math.log(token.allowed) if token.allowed else None for token in word]
    return Overruled(
        position=position,
        wanted=first.wanted or "",
        wanted_chance=_chance([first.top_logprob]),
        written="".join(token.token for token in word),
        token_count=len(word),
        chance=_chance(own),
        chance_among_allowed=_chance(own + allowed),
    )


def _chance(terms: list[float | None]) -> str:
    """From the terms of a log-probability."""
    return "" if None in terms else percent(math.exp(min(0, sum(filter(None, terms)))))
