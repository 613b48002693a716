"""The sampler: from the model's logits to the `processed` distribution, and a draw from exactly that."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from inference.decoding.distribution import Floats, Ids, Mask, Ranking, Softmax
from inference.format.trace import Filter
from inference.params import Params

LARGEST_LOGIT = 1e30


class Sampler:
    """One step's distributions: schema, bias, penalties, temperature, top-k, top-p and min-p, in order.

    `step` says how many of `previous_ids` were generated, and `legal` which tokens a schema allows.
    """

    def __init__(
        self,
        model: Softmax,
        params: Params,
        previous_ids: Sequence[int],
        step: int = 0,
        legal: Mask | None = None,
    ) -> None:
        is_greedy = params.temperature == 0
        temperature = 1.0 if is_greedy else params.temperature
        self.raw = model if temperature == 1 else Softmax(model.ranking, temperature)
        processed = self.raw
        # The model's own distribution over the legal tokens alone.
        self.legal = None if legal is None else Softmax(Ranking(model.ranking.logits, legal))
        logits = _adjusted(model.ranking.logits, params, previous_ids, step)
        if logits is not model.ranking.logits:
            processed = Softmax(Ranking(logits, legal), temperature)
        elif self.legal is not None:
            processed = self.legal if temperature == 1 else Softmax(self.legal.ranking, temperature)
        filters: dict[Filter, Callable[[Softmax], int]] = {
            "top_k": lambda softmax: 1 if is_greedy else params.sample_top_k or softmax.kept,
            "top_p": lambda softmax: softmax.count_holding(params.top_p, softmax.kept),
            "min_p": lambda softmax: _count_with_share(softmax, params.min_p),
        }
        # For each filter that cut anything, how many tokens it left.
        self._kept_by: dict[Filter, int] = {} if legal is None else {"schema": processed.kept}
        for name, count_kept in filters.items():
            if (kept := count_kept(processed)) < processed.kept:
                processed = Softmax(processed.ranking, temperature, kept)
                self._kept_by[name] = kept
        self.processed = processed
        self._kept_ids = processed.ranking.leaders(processed.kept)

    def draw(self, seed: int, step: int) -> int:
        """A token from `processed`, by the Gumbel-max rule.

        The noise depends only on seed, step and token id. So a batch, a retry or another processor,
        whose logits differ in their last digits, still draws the same token, where a walk along
        the cumulative distribution would often land on a neighbour.
        """
        ids = self._kept_ids
        if len(ids) == 1:
            return int(ids[0])
        bits = np.random.PCG64([step, seed]).random_raw(int(ids[-1]) + 1)[ids]
        uniform = ((bits >> 12) + 0.5) * 2.0**-52
        return int(ids[np.argmax(self.processed.logprobs(ids) - np.log(-np.log(uniform)))])

    def probs(self, ids: Ids) -> Floats:
        """The `processed` probability of any tokens: 0 for those that a filter cut."""
        return np.where(_is_among(ids, self._kept_ids), np.exp(self.processed.logprobs(ids)), 0.0)

    def cut_by(self, ids: Ids) -> list[Filter | None]:
        """The first filter that removed each token."""
        cuts: list[Filter | None] = [None] * len(ids)
        for name, kept in self._kept_by.items():
            is_last = kept == self.processed.kept
            passed = _is_among(ids, self._kept_ids if is_last else self.processed.ranking.leaders(kept))
            cuts = [cut or (None if ok else name) for cut, ok in zip(cuts, passed.tolist(), strict=True)]
        return cuts


def _is_among(ids: Ids, ascending: Ids) -> np.ndarray:
    return ascending[ascending.searchsorted(ids).clip(max=len(ascending) - 1)] == ids


def _count_with_share(softmax: Softmax, share: float) -> int:
    """How many tokens have at least this share of the likeliest one's probability."""
    if share == 0:
        return softmax.kept
    gaps = softmax.ranking.logits.astype(np.float64) - softmax.ranking.best
    return int(np.count_nonzero(gaps >= softmax.temperature * math.log(share)))


def _adjusted(logits: Floats, params: Params, previous_ids: Sequence[int], step: int) -> Floats:
    """The logits after the bias and the penalties; the very same array if none applies."""
    if params.logit_bias:
        logits = logits.copy()
        logits[list(params.logit_bias)] += list(params.logit_bias.values())
    if params.repetition_penalty != 1:
        logits = _penalize(logits, previous_ids, params.repetition_penalty)
    if step and (params.presence_penalty or params.frequency_penalty):
        generated, counts = np.unique(previous_ids[-step:], return_counts=True)
        logits = logits.copy()
        logits[generated] -= counts * params.frequency_penalty + params.presence_penalty
    return logits


def _penalize(logits: Floats, ids: Sequence[int], penalty: float) -> Floats:
    """Divide the positive logits of tokens seen so far, and multiply the negative ones."""
    seen = logits[ids].astype(np.float64)
    penalized = logits.copy()
    with np.errstate(over="ignore"):
        penalized[ids] = np.where(seen < 0, seen * penalty, seen / penalty).clip(
            -LARGEST_LOGIT, LARGEST_LOGIT
        )
    return penalized
