"""The settings with which a branch, a rerun or Outcomes samples a trace again from one of its steps."""

from dataclasses import replace

from inference.format.trace import Trace
from inference.params import FIELDS, MAX_NEW_TOKENS, Params
from inference.requests import DEFAULT_LIMITS

SAMPLING_FIELDS = [name for name, field in FIELDS.items() if field.rule.group == "sampling"]
# What a branch draws when its own tokens reach the end of the trace.
LAST_BRANCH_STEPS = 16


def params_after(trace: Trace, params: Params, given_count: int) -> Params:
    """The trace's `params`, for a text that starts with so many given steps and is sampled from there."""
    if params.is_scoring:
        params = for_sampling(trace, params, given_count)
    if params.max_new_tokens <= given_count:
        longer = min(given_count + LAST_BRANCH_STEPS, _room_for_steps(trace))
        params = replace(params, max_new_tokens=max(given_count, longer))
    return within_bound(params, given_count)


def within_bound(params: Params, given_count: int) -> Params:
    """A branch of a long scored text may pass the bound in all, but it never draws more than that."""
    return replace(params, max_new_tokens=min(params.max_new_tokens, given_count + MAX_NEW_TOKENS))


def for_sampling(trace: Trace, params: Params, given_count: int) -> Params:
    """The branch of a scored text with no sampler gets the default one, for as many tokens as still fit."""
    defaults = {
        name: FIELDS[name].default for name in SAMPLING_FIELDS if name not in ("seed", "response_format")
    }
    defaults["max_new_tokens"] = min(given_count + defaults["max_new_tokens"], _room_for_steps(trace))
    if params.score_with_sampler:
        defaults = {"max_new_tokens": defaults["max_new_tokens"], "score_with_sampler": False}
    if not params.conversation and params.prompt_token_ids is None:
        params = replace(params, prompt="".join(token.text or token.token for token in trace.prompt_tokens))
    return replace(params, continuation=None, continuation_token_ids=None, **defaults)


def _room_for_steps(trace: Trace) -> int:
    limit = DEFAULT_LIMITS.max_tokens
    context = min(trace.info.shape.context, limit) if trace.info.shape else limit
    return max(context, len(trace.tokens)) - len(trace.prompt_tokens)
