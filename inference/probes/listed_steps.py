"""Finding the steps and candidates that a server or a file lists among a local model's tokens."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from inference.errors import Unsupported
from inference.format.readers.alignment import LOST
from inference.format.trace import Piece
from inference.hub.spec import ModelSpec
from inference.hub.vocabulary import Vocabulary
from inference.questions.divergence import TWO_TOKENIZERS, ListedStep

_ids_by_bytes: WeakKeyDictionary[Vocabulary, dict[bytes, int]] = WeakKeyDictionary()


class Listed(NamedTuple):
    """A's probabilities at one position, by B's token ids. All other tokens share what these leave."""

    probs: dict[int, float]
    # Of the token that follows.
    logprob: float | None
    is_top_known: bool
    # None if A's likeliest candidate is no token of B.
    top_id: int | None


class FoundStep(NamedTuple):
    """A step that has numbers is one token. One without may be several, which a server merged, or none."""

    ids: list[int]
    listed: Listed | None


def find_steps(steps: Iterable[ListedStep], spec: ModelSpec) -> list[FoundStep]:
    """Raises `Unsupported` if a step shows that the tokenizers differ."""
    known, found = _known_bytes(spec), []
    for step in steps:
        spelled, has_numbers = _bytes_of(step.token), bool(step.candidates) or step.logprob is not None
        if spelled in known:
            found.append(FoundStep([known[spelled]], _listed(step, known) if has_numbers else None))
        elif has_numbers and spelled:
            raise Unsupported(TWO_TOKENIZERS)
        else:
            earlier = (token_id for one in found for token_id in one.ids)
            found.append(FoundStep(spec.encoder.encode_after(earlier, step.token.token), None))
    return found


def by_position(steps: Iterable[FoundStep]) -> Iterator[Listed | None]:
    return (step.listed for step in steps for _ in step.ids)


def _listed(step: ListedStep, known: dict[bytes, int]) -> Listed:
    candidates = step.candidates or [(step.token, math.exp(step.logprob or 0))]
    probs: dict[int, float] = {}
    for piece, probability in candidates:
        # Left to the rest: a candidate that matches no token, one that is taken already, and a part of a
        # character that the server spelled as U+FFFD, which may be a token of its own.
        if (token_id := known.get(spelled := _bytes_of(piece))) is not None and LOST.encode() not in spelled:
            probs.setdefault(token_id, probability)
    top, most = max(candidates, key=lambda candidate: candidate[1])
    return Listed(probs, step.logprob, bool(step.candidates) or most > 0.5, known.get(_bytes_of(top)))


def _known_bytes(spec: ModelSpec) -> dict[bytes, int]:
    """Of two tokens with the same bytes, the later is taken, since the earlier is a byte fallback."""
    vocabulary = spec.encoder.vocabulary
    if vocabulary not in _ids_by_bytes:
        ids = range(min(vocabulary.size, spec.shape.vocab_size))
        _ids_by_bytes[vocabulary] = {own: i for i in ids if (own := _bytes_of(vocabulary.piece(i)))}
    return _ids_by_bytes[vocabulary]


def _bytes_of(piece: Piece) -> bytes:
    return piece.token.encode() if piece.bytes is None else bytes.fromhex(piece.bytes)
