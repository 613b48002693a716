"""Scores the options of a JSON answer's field as the labels of one case."""

import math

import numpy as np

from inference.format.rounding import rounded_number
from inference.probes.replayer import Replayer
from inference.questions.options import OptionsQuestion, ScoredOption, ScoredOptions
from inference.studies.encoding import Spellings
from inference.studies.scoring import LabelScorer, Scored


def score_options(replayer: Replayer, question: OptionsQuestion) -> ScoredOptions:
    model, ids = replayer.model, question.sequence.ids
    before = ids[: question.start]
    spellings: Spellings = {
        str(place): {tuple(model.spec.encoder.encode_after(before, text)): text}
        for place, text in enumerate(question.texts)
    }
    # Under a schema, a model may write a value in other tokens than the tokenizer would.
    spellings[str(question.chosen)][tuple(ids[question.start : question.end])] = question.texts[
        question.chosen
    ]
    case = Scored(0, before, spellings)
    list(LabelScorer(model, replayer.edits(), replayer.check_cancelled).score([case]))
    logprobs = list(case.logprobs().values())
    total = np.logaddexp.reduce(logprobs)
    options = [
        ScoredOption(
            value,
            rounded_number(logprob),
            rounded_number(math.exp(logprob - total)),
            place == question.chosen,
        )
        for place, (value, logprob) in enumerate(zip(question.values, logprobs, strict=True))
    ]
    return ScoredOptions(question.path, options)
