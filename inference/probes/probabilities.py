"""Chosen tokens' probability and rank, from the same decoder and arithmetic as a trace's own."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from inference.decoding.distribution import Ranking, Softmax
from inference.format.rounding import rounded, rounded_number
from inference.probes.replayer import Replayer
from inference.questions import Probabilities, ProbabilitiesQuestion, RankedToken
from inference.questions.pins import Pin, PinsByPosition, PinsQuestion


def probabilities(replayer: Replayer, question: ProbabilitiesQuestion) -> Probabilities:
    distribution = next_distribution(replayer, question.sequence.ids)
    ranked = []
    for token_id in question.token_ids:
        piece = replayer.model.spec.encoder.vocabulary.piece(token_id)
        logprob = rounded_number(distribution.logprobs(np.array([token_id]))[0])
        ranked.append(
            RankedToken(token_id, piece.token, piece.bytes, logprob, distribution.ranking.rank(token_id))
        )
    return Probabilities(ranked)


def pins(replayer: Replayer, question: PinsQuestion) -> PinsByPosition:
    chunks = replayer.logits(question.sequence.ids[:-1])
    return PinsByPosition(read_pins(replayer, question.token_ids, chunks))


def read_pins(replayer: Replayer, token_ids: list[int], chunks: Iterator[Tensor]) -> list[Pin]:
    """Each token's numbers in every row of these logits, which come as chunks of [rows, vocabulary]."""
    pieces = replayer.model.spec.encoder.vocabulary.pieces(token_ids)
    found = [Pin(i, piece.token, piece.bytes, [], []) for i, piece in zip(token_ids, pieces, strict=True)]
    for chunk in chunks:
        for logits in chunk.cpu().numpy():
            distribution = Softmax(Ranking(logits))
            for pin, logprob in zip(found, rounded(distribution.logprobs(np.array(token_ids))), strict=True):
                pin.logprobs.append(logprob)
                pin.ranks.append(distribution.ranking.rank(pin.token_id))
    return found


def next_distribution(replayer: Replayer, ids: list[int]) -> Softmax:
    """The model's prediction for the token that follows `ids`."""
    (last,) = replayer.logits(ids, start=len(ids) - 1)
    return Softmax(Ranking(last[0].cpu().numpy()))
