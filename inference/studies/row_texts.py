"""A finished row as the token ids that a local model reads again. No torch."""

from dataclasses import replace

from inference.hub.spec import ModelSpec
from inference.plan import Plan, plan
from inference.requests import Limits, Request
from inference.studies.definition import Filled, without_probes
from inference.studies.rows import Row


def text_of(filled: Filled, row: Row, spec: ModelSpec, limits: Limits) -> list[int]:
    """The row's text. With labels, it is the first token of the label that the row opens with as a trace."""
    if filled.labels:
        label = filled.expected or row.predicted or next(iter(filled.labels))
        spelling = (row.spellings or {}).get(label, filled.labels[label][0])
        return spec.encoder.encode_after(plan_with(filled, [0], spec, limits).prompt_ids, spelling)[:1]
    params = filled.params
    ids = [token.token_id for token in row.tokens or () if token.token_id is not None]
    if params.conversation or spec.encoder.encode_prompt(params):
        return ids
    # The text's first token served as the prompt, so the row lacks it.
    return plan(Request(without_probes(params)), spec, limits).prompt_ids + ids


def plan_with(filled: Filled, ids: list[int], spec: ModelSpec, limits: Limits) -> Plan:
    """The case's prompt, followed by these ids."""
    params = replace(without_probes(filled.params), continuation=None, continuation_token_ids=tuple(ids))
    return plan(Request(params), spec, limits)
