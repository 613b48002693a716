"""Grading a generated row: its answer, whether that is the expected one, and how likely it was."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from inference.answer_rule import expected_key, take_answer
from inference.format.reply import reply_of
from inference.format.rounding import rounded_number
from inference.format.trace import Token, Trace
from inference.studies.definition import Definition
from inference.studies.rows import Row, generated_row


def graded_row(definition: Definition, case: int, variant: int, trace: Trace, expected: str | None) -> Row:
    """The plain generated row, in a study that takes no answers. A reply with no answer is wrong."""
    row = generated_row(case, variant, trace)
    if definition.answer is None:
        return row
    reply = reply_of(trace)
    answer, wanted = (
        take_answer(definition.answer, reply.text),
        expected_key(definition.answer, expected or ""),
    )
    row = replace(row, expected=expected, is_cut_off=trace.info.finish_reason == "length")
    if answer is None:
        return replace(row, correct=None if wanted is None else False)
    correct = wanted and (wanted in answer.key if definition.match == "contains" else wanted == answer.key)
    steps = [trace.steps[step] for step in reply.steps_of(answer.start, answer.end)]
    # Numbers from after the temperature are not the model's.
    probability = None if trace.info.basis == "raw" else _probability(steps)
    return replace(
        row, answer=answer.text, correct=None if wanted is None else bool(correct), probability=probability
    )


def _probability(steps: Sequence[Token]) -> float | None:
    """Given all that came before them. Under a schema, each step's is among the tokens that were legal."""
    logprobs = [step.logprob - math.log(step.allowed or 1) for step in steps if step.logprob is not None]
    return rounded_number(math.exp(min(0, sum(logprobs)))) if len(logprobs) == len(steps) else None
