"""The adaptive probe: which candidates to keep for a token, and the token's own numbers."""

import numpy as np
from msgspec.structs import replace

from inference.decoding.distribution import Floats, Ids, Softmax
from inference.decoding.sampling import Sampler
from inference.format.rounding import rounded, rounded_number
from inference.format.trace import Choice, Distribution, Token
from inference.hub.vocabulary import Vocabulary
from inference.params import Params


def scored(token: Token, token_id: int, model: Softmax, *, forced: bool) -> Token:
    """A token's row, with its numbers on the `model` basis."""
    return replace(
        token,
        logprob=rounded_number(model.logprobs(np.array([token_id]))[0]),
        rank=model.ranking.rank(token_id),
        entropy=rounded_number(model.entropy),
        top_logprob=rounded_number(-model.log_total),
        forced=forced,
    )


class CandidateProbe:
    def __init__(self, params: Params, vocabulary: Vocabulary) -> None:
        self._params = params
        self._vocabulary = vocabulary
        # All that decides which candidates a prompt's token has.
        self.settings = params.min_k, params.max_k, params.mass_threshold

    def choice(self, token_id: int, model: Softmax, sampler: Sampler | None) -> Choice:
        """What was considered for a token. A prompt's token had no sampler."""
        leaders = model.ranking.top(self._params.max_k)
        unscaled = self._unfiltered(model, leaders, token_id)
        if sampler is None:
            return Choice(model=unscaled)
        raw = unscaled if sampler.raw is model else self._unfiltered(sampler.raw, leaders, token_id)
        listed = leaders[: len(unscaled.probs)]
        return Choice(
            model=unscaled,
            raw=raw,
            processed=raw
            if sampler.processed is sampler.raw
            else self._processed(sampler, leaders, token_id),
            sampler_probs=rounded(sampler.probs(listed)),
            cut_by=sampler.cut_by(listed),
            legal=self._legal(sampler.legal, token_id) if sampler.legal else None,
        )

    def _legal(self, legal: Softmax, token_id: int) -> Distribution:
        ids = np.append(legal.ranking.top(min(self._params.min_k, legal.kept)), token_id)
        rank = min(legal.ranking.rank(token_id), legal.kept + 1)
        return self._listed(ids, np.exp(legal.logprobs(ids)), legal.entropy, rank)

    def _k(self, softmax: Softmax) -> int:
        return max(softmax.count_holding(self._params.mass_threshold, self._params.max_k), self._params.min_k)

    def _unfiltered(self, softmax: Softmax, leaders: Ids, token_id: int) -> Distribution:
        ids = np.append(leaders[: self._k(softmax)], token_id)
        return self._listed(
            ids, np.exp(softmax.logprobs(ids)), softmax.entropy, softmax.ranking.rank(token_id)
        )

    def _processed(self, sampler: Sampler, raw_leaders: Ids, token_id: int) -> Distribution:
        processed, k = sampler.processed, self._k(sampler.processed)
        ids = raw_leaders[:k]
        if processed.ranking is not sampler.raw.ranking:
            kept = processed.ranking.top(min(k, processed.kept))
            ids = np.concatenate([kept, raw_leaders[~np.isin(raw_leaders, kept)]])[:k]
        ids = np.append(ids, token_id)
        # Every token that a filter cut has probability 0, so they share the rank after the last kept one.
        rank = min(processed.ranking.rank(token_id), processed.kept + 1)
        return self._listed(ids, sampler.probs(ids), processed.entropy, rank)

    def _listed(self, ids: Ids, probs: Floats, entropy: float, selected_rank: int) -> Distribution:
        """`ids` and `probs` are the candidates', then the selected token's."""
        token_ids = ids[:-1].tolist()
        *candidate_probs, selected_prob = rounded(probs)
        pieces = self._vocabulary.pieces(token_ids)
        return Distribution(
            token_ids=token_ids,
            tokens=[piece.token for piece in pieces],
            probs=candidate_probs,
            entropy=rounded_number(entropy),
            selected_prob=selected_prob,
            selected_rank=selected_rank,
            bytes={place: piece.bytes for place, piece in enumerate(pieces) if piece.bytes},
        )
