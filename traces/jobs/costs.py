"""Estimates of a job's work, in tokens read: one is what a long pass spends on each of its tokens.

They decide only which jobs share a batch and which may interrupt which, so they need not be close.
"""

from collections.abc import Sequence

from inference.params.edits import Edit, distinct_texts
from inference.plan import Plan
from inference.questions import Question
from inference.studies.means import Mean

# A pass of any length reads all the weights once, which takes as long as this many tokens.
PASS = 8
# The stored probes of one token. Most of it is the logit lens.
PROBING = 4
# So many edits add as much to a decoding step as reading one token does.
EDITS_PER_TOKEN = 64
# The least that a sweep counts as, in passes over its text.
SWEEP_PASSES = 8


def trace_cost(plan: Plan) -> int:
    length = len(plan.prompt_ids) + plan.params.max_new_tokens
    return length * (1 + PROBING * bool(plan.params.probes)) + PASS * _drawn(plan) + editing_cost(plan)


def editing_cost(plan: Plan) -> int:
    """The part of `trace_cost` that a trace's length does not show."""
    edit_count = len(plan.edits) + len(plan.params.ablate)
    return _values_cost(plan.edits) + edit_count * _drawn(plan) // EDITS_PER_TOKEN


def question_cost(question: Question | Mean) -> int:
    passes = SWEEP_PASSES if question.is_sweep else 1
    return sum(passes * (PASS + len(one.ids)) + _values_cost(one.edits) for one in question.sequences)


def _drawn(plan: Plan) -> int:
    return plan.params.max_new_tokens - len(plan.given_ids)


def _values_cost(edits: Sequence[Edit]) -> int:
    return sum(PASS + len(ids) for ids in distinct_texts(edits))
