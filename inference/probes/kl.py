"""KL(A ‖ B) between two models' next-token distributions, position by position, in float64.

Where A gives only its likeliest candidates, all other tokens count as one outcome. Merging outcomes can only
lower a divergence, so the result is then a lower bound.
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from inference.errors import InferenceFailed
from inference.probes.listed_steps import Listed

NOT_FINITE = "The divergence is not finite: one model rules out a token that the other allows, or overflowed."

# A's logits at one position, or what it lists there, or None if it gave no numbers.
Reference = Tensor | Listed | None


class Measured(NamedTuple):
    """One position. The log-probabilities are those of the token that follows it."""

    kl: float
    same_top: bool | None
    logprob_a: float | None
    logprob_b: float
    # The probabilities under A and B of that token and of each side's likeliest, by id.
    candidates: dict[int, tuple[float | None, float]]


def kl_divergence(logprobs_a: Tensor, logprobs_b: Tensor) -> float:
    """In nats, from two vectors of log-probabilities. An outcome that A rules out adds nothing."""
    probs_a = logprobs_a.exp()
    total = float(probs_a @ (logprobs_a - logprobs_b).masked_fill_(probs_a == 0, 0))
    if not math.isfinite(total):
        raise InferenceFailed(NOT_FINITE)
    return max(0.0, total)


def measure(
    references: Iterable[Reference], chunks_b: Iterable[Tensor], token_ids: Iterable[int], top: int = 1
) -> Iterator[Measured | None]:
    """`chunks_b` are B's logits, as [positions, vocabulary]. `top` is how many candidates each side gives."""
    rows_b = (row for chunk in chunks_b for row in chunk.cpu())
    for a, b, token_id in zip(references, rows_b, token_ids, strict=True):
        if isinstance(a, Listed):
            yield _against_listed(a, b, token_id, top)
        else:
            yield None if a is None else _against_logits(a, b, token_id, top)


@contextmanager
def spooled(chunks: Iterable[Tensor]) -> Iterator[Callable[[], Iterator[Tensor]]]:
    """Keep A's logits in a temporary file, so that A may leave memory before B is loaded.

    Each call of the function that this gives reads them again from the start, a row at a time.
    """
    with tempfile.TemporaryFile() as file:
        count, width = 0, 0
        for chunk in chunks:
            file.write(chunk.float().cpu().contiguous().numpy().data)
            count, width = count + len(chunk), chunk.shape[1]

        def rows() -> Iterator[Tensor]:
            file.seek(0)
            for _ in range(count):
                row = torch.empty(width, dtype=torch.float32)
                file.readinto(row.numpy().data)
                yield row

        yield rows


def _against_logits(logits_a: Tensor, logits_b: Tensor, token_id: int, top: int) -> Measured:
    # Two sizes of one model may pad their output layers to different widths, with ids that are no tokens.
    width = min(len(logits_a), len(logits_b))
    a, b = (logits[:width].log_softmax(0, dtype=torch.float64) for logits in (logits_a, logits_b))
    kl = kl_divergence(a, b)
    top_a, top_b = _likeliest(a, top), _likeliest(b, top)
    candidates: dict[int, tuple[float | None, float]] = {
        i: (math.exp(a[i]), math.exp(b[i])) for i in (*top_a, *top_b, token_id)
    }
    own_a, own_b = float(a[token_id]), float(b[token_id])
    return Measured(kl, top_a[0] == top_b[0], own_a, own_b, candidates)


def _against_listed(listed: Listed, logits_b: Tensor, token_id: int, top: int) -> Measured:
    b = logits_b.log_softmax(0, dtype=torch.float64)
    ids, probs = torch.tensor([*listed.probs], dtype=torch.long), [*listed.probs.values()]
    # Rounded probabilities may add up to a little more than 1.
    merged_a = torch.tensor([*probs, max(0.0, 1 - math.fsum(probs))], dtype=torch.float64)
    merged_b = torch.cat([b[ids], b.index_fill(0, ids, -math.inf).logsumexp(0, keepdim=True)])
    kl = kl_divergence((merged_a / merged_a.sum()).log(), merged_b)
    top_a, top_b = sorted(listed.probs, key=listed.probs.__getitem__, reverse=True)[:top], _likeliest(b, top)
    known = ({} if listed.logprob is None else {token_id: math.exp(listed.logprob)}) | listed.probs
    candidates = {i: (known.get(i), math.exp(b[i])) for i in (*top_a, *top_b, token_id)}
    same_top = listed.top_id == top_b[0] if listed.is_top_known else None
    return Measured(kl, same_top, listed.logprob, float(b[token_id]), candidates)


def _likeliest(logprobs: Tensor, count: int) -> list[int]:
    """Of tied tokens the lowest id leads, as in greedy decoding."""
    first = int(logprobs.numpy().argmax())
    return list(dict.fromkeys([first, *logprobs.topk(count).indices.tolist()])) if count > 1 else [first]
