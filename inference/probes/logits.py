"""A whole row of logits as the sampler gets it, sorted and packed small."""

import numpy as np
from msgspec import UNSET, structs

from inference.decoding.constraint import Constraint
from inference.decoding.distribution import Floats, Mask
from inference.decoding.sampling import Sampler
from inference.format.rounding import rounded, rounded_number
from inference.params import Params
from inference.probes.probabilities import next_distribution
from inference.probes.replayer import Replayer
from inference.questions.logits import LogitsQuestion, PlacedToken, SortedLogits

LEADERS = 256
# About float32's own spacing for a large logit. Sorted neighbours differ by few units, which gzips well.
TAIL_UNIT = 2.0**-16
# A token this far below the best has no weight at any temperature that a request may have.
LARGEST_GAP = 1000.0


def sorted_logits(replayer: Replayer, question: LogitsQuestion) -> SortedLogits:
    earlier_ids = question.sequence.ids[: question.position]
    model = next_distribution(replayer, earlier_ids)
    unfiltered = Params(temperature=1, top_p=1, **structs.asdict(question.adjustments))
    sampler = Sampler(model, unfiltered, earlier_ids, question.generated, _legal(replayer, question))
    ranking, chosen = sampler.processed.ranking, question.sequence.ids[question.position]
    order = ranking.top(ranking.count)
    gaps = ranking.best - ranking.logits[order].astype(np.float64)

    def placed(token_id: int, place: int) -> PlacedToken:
        piece = replayer.model.spec.encoder.vocabulary.piece(token_id)
        logprob = rounded_number(model.logprobs(np.array([token_id]))[0])
        return PlacedToken(token_id, piece.token, piece.bytes, place, logprob)

    return SortedLogits(
        leaders=[placed(token_id, place) for place, token_id in enumerate(order[:LEADERS].tolist())],
        gaps=rounded(gaps[:LEADERS]),
        tail=_differences(gaps[LEADERS:]),
        tail_unit=TAIL_UNIT,
        chosen=placed(chosen, int(np.argmax(np.append(order, chosen) == chosen))),
        token_ids=order.tolist() if question.with_ids else None,
        allowed=rounded_number(model.mass_of(sampler.legal)) if sampler.legal else None,
    )


def _legal(replayer: Replayer, question: LogitsQuestion) -> Mask | None:
    if question.response_format is UNSET:
        return None
    constraint = Constraint(replayer.model.spec, question.response_format)
    for token_id in question.sequence.ids[question.position - question.generated : question.position]:
        constraint.follow(token_id)
    return constraint.legal()


def _differences(gaps: Floats) -> list[int]:
    """Rounded before they are subtracted, so that no error builds up in their running sum."""
    units = np.rint(np.minimum(gaps, LARGEST_GAP) / TAIL_UNIT).astype(np.int64)
    differences: list[int] = np.diff(units, prepend=0).tolist()
    return differences
