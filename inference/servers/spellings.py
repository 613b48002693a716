"""How likely a server's model is to answer with each of some texts, where a text may be several tokens.

A server lists only its likeliest next tokens. One that takes token ids can be asked for any other. One that
continues a text is asked what follows each listed token that begins a spelling. What is left is bounded.
"""

import heapq
import math
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from inference.format.readers.alignment import LOST
from inference.format.readers.response import Entry
from inference.format.readers.spelling import escaped, token_bytes
from inference.format.trace import Piece, Token
from inference.params import Params
from inference.servers.protocol import Protocol, Start

# The most tokens that are asked about after one prompt. The likeliest spellings go first.
MOST_TOKENS = 512


class Estimate(NamedTuple):
    """A spelling's log-probability if its `tokens` are known, and otherwise an upper bound on it."""

    logprob: float
    tokens: tuple[object, ...] | None = None


@dataclass(frozen=True)
class Measured:
    top_token: str
    spellings: dict[str, Estimate]
    # The candidates for the answer's first token, likeliest first, with their probabilities.
    candidates: list[tuple[Piece, float]]


async def measure(protocol: Protocol, params: Params, texts: Collection[str]) -> AsyncIterator[Measured]:
    """One result. `params` ask for one token, with as many candidates as the server lists."""
    start = Start(params)
    await protocol.read_prompt(start)
    listed = await protocol.candidates(start)
    if not listed:
        what = "answered with no logprobs. It may not give them for this model"
        raise protocol.connection.failure(what, "server_no_logprobs")
    search = _by_id if protocol.takes_ids else _by_text
    ranked = sorted(listed, key=_logprob, reverse=True)
    candidates = [
        (Piece(one.token, token_bytes(one.token, one.bytes, escaped).hex() or None), math.exp(_logprob(one)))
        for one in ranked
    ]
    yield Measured(ranked[0].token, await search(protocol, start, listed, texts), candidates)


async def _by_id(
    protocol: Protocol, start: Start, listed: list[Entry], texts: Collection[str]
) -> dict[str, Estimate]:
    first, floor = {one.id: _logprob(one) for one in listed}, _floor(listed)
    spelled = {text: await protocol.spell(text) for text in texts}
    found = {text: Estimate(first.get(tokens[0].token_id, floor)) for text, tokens in spelled.items()}
    left = MOST_TOKENS
    for text in sorted(found, key=lambda text: -found[text].logprob):
        tokens = spelled[text]
        ids = tuple(token.token_id for token in tokens)
        if len(ids) == 1 and ids[0] in first:
            found[text] = Estimate(first[ids[0]], ids)
        elif len(ids) <= left:
            left -= len(ids)
            logprobs = await protocol.logprobs_of(replace(start, given=tokens))
            known = [logprob for logprob in logprobs if logprob is not None]
            bound = math.fsum(known) + (found[text].logprob if logprobs[0] is None else 0)
            found[text] = Estimate(bound, ids if len(known) == len(ids) else None)
    return found


async def _by_text(
    protocol: Protocol, start: Start, listed: list[Entry], texts: Collection[str]
) -> dict[str, Estimate]:
    """A best-first search over the stems: the runs of listed tokens that begin a spelling."""
    wanted = {text.encode(): text for text in texts}
    found: dict[str, Estimate] = {}
    bounds = dict.fromkeys(texts, -math.inf)
    stems: list[tuple[float, tuple[bytes, ...]]] = [(0.0, ())]
    left = MOST_TOKENS if protocol.continues else 0

    def bound(spellings: Collection[bytes], logprob: float) -> None:
        for raw in spellings:
            bounds[wanted[raw]] = max(bounds[wanted[raw]], logprob)

    while stems:
        surprise, stem = heapq.heappop(stems)
        logprob, spelled = -surprise, b"".join(stem)
        begun = [raw for raw, text in wanted.items() if raw.startswith(spelled) and text not in found]
        longer, following = [raw for raw in begun if raw != spelled], listed
        if len(stem) == 1 and spelled in begun:
            found[wanted[spelled]], begun = Estimate(logprob, stem), longer
        if not begun:
            continue
        if stem:
            if left <= 0 or LOST in (text := spelled.decode(errors="replace")):
                bound(begun, logprob)
                continue
            left -= 1
            after = replace(start, given=[Token(None, text, text)])
            following = await protocol.candidates(after)
            if await protocol.count_tokens(after) != await protocol.count_tokens(start) + len(stem):
                # The tokenizer splits this text in another way. One token can only have joined the prompt's
                # last, so it may still be how a spelling begins.
                bound(begun if len(stem) == 1 else (), logprob)
                continue
            if spelled in begun:
                found[wanted[spelled]] = Estimate(logprob, stem)
        bound(longer, logprob + _floor(following))
        for candidate in following:
            piece, total = (
                token_bytes(candidate.token, candidate.bytes, escaped),
                logprob + _logprob(candidate),
            )
            whole, lost, _ = piece.partition(LOST.encode())
            matching = [raw for raw in longer if raw.startswith(spelled + whole)]
            if lost or not piece:
                # It holds a part of a character, and the server does not say of which.
                at = len(spelled + whole)
                bound([raw for raw in matching if not raw[at : at + 1].isascii()], total)
            elif matching:
                heapq.heappush(stems, (-total, (*stem, piece)))
    return {text: found.get(text) or Estimate(bounds[text]) for text in texts}


def _logprob(candidate: Entry) -> float:
    return min(0.0, candidate.logprob or 0.0)


def _floor(listed: list[Entry]) -> float:
    """An unlisted token is no likelier than the last listed one, nor than all that the list leaves."""
    logprobs = list(map(_logprob, listed))
    left = 1 - math.fsum(map(math.exp, logprobs))
    # Rounding can leave nothing.
    return min([*logprobs, math.log(left) if left > 0 else 0.0])
