"""The sampler: from the model's logits to the `processed` distribution, and a draw from exactly that."""

from collections.abc import Sequence

import numpy as np

from inference.decoding.distribution import Floats, Ids, Ranking, Softmax
from inference.format.trace import Filter
from inference.params import Params

LARGEST_LOGIT = 1e30


class Sampler:
    """One step's distributions: penalty, temperature, top-k and top-p, in that order."""

    def __init__(self, model: Softmax, params: Params, previous_ids: Sequence[int]) -> None:
        is_greedy = params.temperature == 0
        temperature = 1.0 if is_greedy else params.temperature
        self.raw = model if temperature == 1 else Softmax(model.ranking, temperature)
        processed = self.raw
        if params.repetition_penalty != 1:
            logits = _penalize(model.ranking.logits, previous_ids, params.repetition_penalty)
            processed = Softmax(Ranking(logits), temperature)
        if 0 < (top_k := 1 if is_greedy else params.sample_top_k) < processed.kept:
            processed = Softmax(processed.ranking, temperature, top_k)
        self._kept_by_top_k = processed.kept
        if (nucleus := processed.count_holding(params.top_p, processed.kept)) < processed.kept:
            processed = Softmax(processed.ranking, temperature, nucleus)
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
        kept = _is_among(ids, self._kept_ids).tolist()
        passed_top_k = [True] * len(kept)
        if self._kept_by_top_k < len(self.processed.ranking.logits):
            passed_top_k = _is_among(ids, self.processed.ranking.leaders(self._kept_by_top_k)).tolist()
        return [
            None if k else "top_p" if passed else "top_k"
            for k, passed in zip(kept, passed_top_k, strict=True)
        ]


def _is_among(ids: Ids, ascending: Ids) -> np.ndarray:
    return ascending[ascending.searchsorted(ids).clip(max=len(ascending) - 1)] == ids


def _penalize(logits: Floats, ids: Sequence[int], penalty: float) -> Floats:
    """Divide the positive logits of tokens seen so far, and multiply the negative ones."""
    seen = logits[ids].astype(np.float64)
    penalized = logits.copy()
    with np.errstate(over="ignore"):
        penalized[ids] = np.where(seen < 0, seen * penalty, seen / penalty).clip(
            -LARGEST_LOGIT, LARGEST_LOGIT
        )
    return penalized
