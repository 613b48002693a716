"""Requests that start from a finished trace: a branch, a rerun or a continuation. No torch."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from msgspec import structs

from inference.errors import InvalidInput, Unsupported, check_index
from inference.fields import refuse_unknown
from inference.format.trace import Trace
from inference.hub.spec import ModelSpec
from inference.params import FIELDS, MAX_NEW_TOKENS, Params, params_as_request, parse_params
from inference.params.conversation import Message
from inference.plan import encode_request
from inference.questions import Sequence
from inference.questions.resampling import SAMPLING_FIELDS, for_sampling, params_after, within_bound
from inference.requests import Prefix, Request

# A branch keeps its model and its ids, so only what comes after them can change.
BRANCH_FIELDS = [name for name, field in FIELDS.items() if field.rule.group not in ("text", "prompting")]


def branch_request(trace: Trace, step: int, token_ids: list[int], overrides: Mapping[str, object]) -> Request:
    """The same steps before `step`, then these tokens, then sampling again."""
    check_index("step", step, len(trace.steps))
    if not token_ids:
        raise InvalidInput.of("text", "A branch needs at least one token.")
    return _request_from(trace, step, token_ids, overrides)


def resample_request(trace: Trace, step: int, overrides: Mapping[str, object]) -> Request:
    """The same steps before `step`, then sampling again. A scored text is sampled from there too."""
    check_index("from_step", step, len(trace.steps))
    return _request_from(trace, step, [], overrides)


def _request_from(trace: Trace, step: int, token_ids: list[int], overrides: Mapping[str, object]) -> Request:
    given_count = step + len(token_ids)
    params = override(params_after(trace, params_of(trace), given_count), overrides, BRANCH_FIELDS)
    if params.max_new_tokens < given_count:
        raise InvalidInput.of(
            "max_new_tokens",
            f"max_new_tokens counts the {given_count} steps that the branch starts with, "
            f"so it must be at least that; found {params.max_new_tokens}.",
        )
    return with_same_prompt(trace, params, _prefix(trace, params, step, token_ids))


def rerun_request(trace: Trace, overrides: Mapping[str, object], spec: ModelSpec | None = None) -> Request:
    """The same prompt, seed and forced tokens, with changes such as an ablation.

    With `spec`, a text that now gives other tokens is taken by id. A template may print today's date.
    """
    params = override(params_of(trace), overrides, BRANCH_FIELDS)
    steps = trace.steps if params.is_scoring else trace.steps[: params.max_new_tokens]
    kept_steps = max((step + 1 for step, token in enumerate(steps) if token.forced), default=0)
    is_by_id = (kept_steps > 0 and not params.is_scoring) or (spec is not None and _has_drifted(trace, spec))
    prefix = _prefix(trace, params, kept_steps, []) if is_by_id else None
    return with_same_prompt(trace, within_bound(params, kept_steps), prefix)


def more_tokens_request(trace: Trace, count: int) -> Request:
    """Every step, then up to `count` more: the tokens that a longer run would have drawn."""
    params = with_more_tokens(trace, count)
    return with_same_prompt(trace, params, _prefix(trace, params, len(trace.steps), []))


def with_same_prompt(trace: Trace, params: Params, prefix: Prefix | None) -> Request:
    """A prompt that is given by id keeps what is known of it: its messages, and what it was cut from."""
    info = trace.info
    turns = [] if params.prompt_token_ids is None else info.turns
    return Request(
        params, prefix, info.model.revision, turns=turns, deletion=info.deletion, chat_extras=info.chat_extras
    )


def with_more_tokens(trace: Trace, count: int) -> Params:
    params, given_count = params_of(trace), len(trace.steps)
    if trace.info.finish_reason == "eos":
        raise Unsupported("The model ended this text itself. Branch at its last token to make it go on.")
    if params.is_scoring:
        params = for_sampling(trace, params, given_count)
    # A stop string that has just been met would end the text again at once.
    text = "".join(token.text for token in trace.steps)
    stops = tuple(stop for stop in params.stop if stop not in text)
    return replace(params, max_new_tokens=given_count + count, stop=stops)


def next_message_request(trace: Trace, message: str, max_new_tokens: int | None) -> Request:
    """The conversation so far, this trace's reply, and then the user's next message."""
    params = params_of(trace)
    if not is_chat(params):
        raise InvalidInput.of("message", "This trace is plain text, so it takes no next message.")
    *earlier, last = params.conversation
    if last.role == "assistant":
        exchange = [structs.replace(last, content=last.content + trace.info.text)]
    else:
        exchange = [last, Message("assistant", trace.info.text)]
    if params.is_scoring:
        params = replace(for_sampling(trace, params, 0), max_new_tokens=FIELDS["max_new_tokens"].default)
    chat = replace(
        params,
        prompt=None,
        system_prompt=None,
        messages=(*earlier, *exchange, Message("user", message)),
        max_new_tokens=max_new_tokens or min(params.max_new_tokens, MAX_NEW_TOKENS),
    )
    return Request(parse_params(params_as_request(chat)), revision=trace.info.model.revision)


def is_chat(params: Params) -> bool:
    """For parameters as they were run."""
    return params.messages is not None or bool(params.use_chat_template and params.conversation)


def params_of(trace: Trace) -> Params:
    if (params := trace.info.params) is None:
        raise Unsupported("This trace was imported, so it cannot be rerun. Score its text first.")
    return parse_params(params_as_request(params)) if params.is_scoring else params


def _has_drifted(trace: Trace, spec: ModelSpec) -> bool:
    params = params_of(trace)
    prompt_ids, given_ids = encode_request(params, spec)
    kept = trace.tokens if params.is_scoring else trace.prompt_tokens
    return (prompt_ids + given_ids)[: len(trace.tokens)] != [token.token_id for token in kept]


def _prefix(trace: Trace, params: Params, kept_steps: int, added_ids: list[int]) -> Prefix:
    """A kept step counts as drawn only while the sampler and the model that drew it are unchanged."""
    ids, start = Sequence.of(trace).ids, len(trace.prompt_tokens)
    deciding = {*SAMPLING_FIELDS, "ablate", "edits"} - {"max_new_tokens", "stop"}
    is_changed = any(getattr(params, name) != getattr(trace.info.params, name) for name in deciding)
    step_ids = ids[start : start + kept_steps] + added_ids
    forced = [i for i in range(len(step_ids)) if is_changed or i >= kept_steps or trace.steps[i].forced]
    return Prefix(ids[:start], step_ids, forced)


def override(params: Params, overrides: Mapping[str, object], allowed: Collection[str]) -> Params:
    refuse_unknown(overrides, allowed)
    return parse_params(overrides, params)
