"""Estimates of a job's work, in tokens read: one is what a long pass spends on each of its tokens.

They decide only which jobs share a batch and which may interrupt which, so they need not be close.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from inference.hub.spec import ModelSpec
from inference.params.edits import Edit, distinct_texts
from inference.plan import Plan, plan
from inference.questions import Question
from inference.questions.outcomes import BATCH_SAMPLES, OutcomesQuestion
from inference.questions.parts import PartQuestion
from inference.requests import Request
from inference.studies.divergence import BLOCK_TOKENS, DivergenceWork
from inference.studies.means import Mean
from inference.studies.neuron import NeuronSearch
from traces.conf import site_limits

# A pass of any length reads all the weights once, which takes as long as this many tokens.
PASS = 8
# The stored probes of one token. Most of it is the logit lens.
PROBING = 4
# So many edits add as much to a decoding step as reading one token does.
EDITS_PER_TOKEN = 64
# The least that a sweep counts as, in passes over its text.
SWEEP_PASSES = 8

# The loaded models' specs, by alias.
Specs = Mapping[str, ModelSpec]


def cost_of(work: Question | Mean | DivergenceWork | NeuronSearch | Request, specs: Specs) -> int:
    if isinstance(work, DivergenceWork | NeuronSearch):
        return BLOCK_TOKENS * len(work.sequences)
    if isinstance(work, PartQuestion):
        probing = PROBING * (work.end - work.start)
        return PASS + work.positions.stop + probing + _values_cost(work.sequence.edits)
    if isinstance(work, OutcomesQuestion):
        # One batch, since it can pause between them.
        drawing = (PASS + min(work.samples, BATCH_SAMPLES)) * max(work.lengths)
        return len(work.sequence.ids) + drawing + _values_cost(work.sequence.edits)
    if not isinstance(work, Request):
        passes = SWEEP_PASSES if work.is_sweep else 1
        return sum(passes * (PASS + len(one.ids)) + _values_cost(one.edits) for one in work.sequences)
    # The engine will meet the same error, and report it for this trace alone.
    with suppress(Exception):
        return trace_cost(plan(work, specs[str(work.params.model)], site_limits()))
    return 0


def trace_cost(plan: Plan) -> int:
    length = len(plan.prompt_ids) + plan.params.max_new_tokens
    return length * (1 + PROBING * bool(plan.params.probes)) + PASS * _drawn(plan) + editing_cost(plan)


def editing_cost(plan: Plan) -> int:
    """The part of `trace_cost` that a trace's length does not show."""
    edit_count = len(plan.edits) + len(plan.params.ablate)
    return _values_cost(plan.edits) + edit_count * _drawn(plan) // EDITS_PER_TOKEN


def _drawn(plan: Plan) -> int:
    return plan.params.max_new_tokens - len(plan.given_ids)


def _values_cost(edits: Sequence[Edit]) -> int:
    return sum(PASS + len(ids) for ids in distinct_texts(edits))
