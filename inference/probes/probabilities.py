"""Chosen tokens' probability and rank, from the same decoder and arithmetic as a trace's own."""

from collections import deque

import numpy as np

from inference.decoding.distribution import Ranking, Softmax
from inference.format.rounding import rounded_number
from inference.network.model import Row
from inference.probes.replayer import Replayer
from inference.questions import Probabilities, ProbabilitiesQuestion, RankedToken


def probabilities(replayer: Replayer, question: ProbabilitiesQuestion) -> Probabilities:
    model, sequence = replayer.model, question.sequence
    decoder = model.decoder([Row(sequence.ids, edits=replayer.edits())], replayer.check_cancelled)
    (last_chunk,) = deque(decoder.prefill(0), maxlen=1)
    distribution = Softmax(Ranking(last_chunk[-1].cpu().numpy()))
    ranked = []
    for token_id in question.token_ids:
        piece = model.spec.encoder.vocabulary.piece(token_id)
        logprob = rounded_number(distribution.logprobs(np.array([token_id]))[0])
        ranked.append(
            RankedToken(token_id, piece.token, piece.bytes, logprob, distribution.ranking.rank(token_id))
        )
    return Probabilities(ranked)
