"""Requests that start from a trace and run on a server: a branch, a rerun, more tokens, a score."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from inference.catalog import CatalogEntry
from inference.compare.context import conversation_of
from inference.derive import BRANCH_FIELDS, override, params_of, with_more_tokens
from inference.derive.scoring import SCORE_FIELDS, was_templated
from inference.errors import InvalidInput, Unsupported, check_index
from inference.format.readers.alignment import LOST, running_texts
from inference.format.trace import ChatExtras, Choice, Info, Token, Trace
from inference.params import FIELDS, MAX_NEW_TOKENS, Params
from inference.questions.resampling import LAST_BRANCH_STEPS, params_after
from inference.requests import Reported, Request
from inference.servers.protocol import is_special
from inference.servers.supported_params import ADAPTED_FIELDS, fit, protocol_of, server_name

PROMPTING = ("messages", "system_prompt", "tools", "chat_template_kwargs")


def cannot_continue(entry: CatalogEntry, info: Info) -> str | None:
    if protocol_of(entry).continues:
        return info.unavailable.get("branch")
    return (
        f"{server_name(entry)} cannot continue a given text: it would start a new reply. "
        "To branch, look inside with a local model first."
    )


def branch_request(
    trace: Trace, entry: CatalogEntry, step: int, fork: int | str, overrides: Mapping[str, object]
) -> Request:
    """`fork` is a token's id or a text. `trace` needs its candidates, which give that token its number."""
    check_index("step", step, len(trace.steps))
    choice = _choices(trace)[step]
    token = _forced_token(choice, fork, trace.steps[step])
    if choice.reported is not None:
        prob = None if token.logprob is None else math.exp(token.logprob)
        listed = msgspec.structs.replace(choice.reported, selected_prob=prob, selected_rank=token.rank)
        choice = Choice(reported=listed)
    params = params_of(trace)
    if params.is_scoring:
        params = replace(params, continuation=None, max_new_tokens=step + 1 + Params.max_new_tokens)
    if params.max_new_tokens <= step + 1:
        params = replace(params, max_new_tokens=step + 1 + LAST_BRANCH_STEPS)
    return _from_steps(trace, entry, [*trace.steps[:step], token], [choice], params, overrides)


def rerun_request(trace: Trace, entry: CatalogEntry, overrides: Mapping[str, object]) -> Request:
    """The same request, which keeps the steps up to the last forced one."""
    params = params_of(trace)
    kept = max((index + 1 for index, step in enumerate(trace.steps) if step.forced), default=0)
    if params.is_scoring or not kept:
        return Request(fit(override(params, overrides, BRANCH_FIELDS), entry, {*overrides, *ADAPTED_FIELDS}))
    return _from_steps(trace, entry, trace.steps[:kept], [], params, overrides)


def resample_request(
    trace: Trace, entry: CatalogEntry, step: int, overrides: Mapping[str, object]
) -> Request:
    """The same steps before `step`, then sampling again. Any server can do that from step 0."""
    check_index("from_step", step, len(trace.steps))
    params = params_after(trace, params_of(trace), step)
    if step:
        return _from_steps(trace, entry, trace.steps[:step], [], params, overrides)
    return Request(fit(override(params, overrides, BRANCH_FIELDS), entry, {*overrides, *ADAPTED_FIELDS}))


def more_tokens_request(trace: Trace, entry: CatalogEntry, count: int) -> Request:
    return _from_steps(trace, entry, trace.steps, [], with_more_tokens(trace, count), {})


def _from_steps(
    trace: Trace,
    entry: CatalogEntry,
    steps: list[Token],
    last_choices: list[Choice],
    params: Params,
    overrides: Mapping[str, object],
) -> Request:
    """The server's own earlier numbers stay with the steps that are kept."""
    if reason := cannot_continue(entry, trace.info):
        raise Unsupported(reason)
    params = replace(params, max_new_tokens=min(params.max_new_tokens, len(steps) + MAX_NEW_TOKENS))
    params = fit(override(params, overrides, BRANCH_FIELDS), entry, {*overrides, *ADAPTED_FIELDS})
    if params.max_new_tokens < len(steps):
        message = (
            f"max_new_tokens counts the {len(steps)} steps that are kept; found {params.max_new_tokens}."
        )
        raise InvalidInput.of("max_new_tokens", message)
    if ends_inside_character(steps):
        message = f"{server_name(entry)} takes this as text, so it cannot go on from inside a character."
        raise InvalidInput.of("step", message)
    choices = _choices(trace)[: len(steps) - len(last_choices)] + last_choices
    return Request(params, reported=Reported(trace.prompt_tokens, steps, choices))


def ends_inside_character(steps: list[Token]) -> bool:
    """Whether these steps stop part of the way through a character, and have no ids to send in its place."""
    is_whole = steps[-1].bytes is None and LOST not in steps[-1].token and (len(steps) < 2 or steps[-2].text)
    return not is_whole and any(step.token_id is None for step in steps[-2:])


def _choices(trace: Trace) -> list[Choice]:
    """One for each step."""
    return (trace.candidates or [Choice()] * len(trace.tokens))[len(trace.prompt_tokens) :]


def _forced_token(choice: Choice, fork: int | str, replaced: Token) -> Token:
    listed = choice.reported
    options: list[object] = (
        [*(listed.tokens if isinstance(fork, str) else listed.token_ids)] if listed else []
    )
    if listed is None or fork not in options:
        if isinstance(fork, int):
            message = (
                f"token_id must be one of the candidates that the server listed; found {fork}. Give text."
            )
            raise InvalidInput.of("token_id", message)
        if not fork:
            raise InvalidInput.of("text", "A branch needs at least one token.")
        return Token(None, fork, fork, top_logprob=replaced.top_logprob, forced=True)
    place = options.index(fork)
    token, raw, prob = listed.tokens[place], listed.bytes.get(place), listed.probs[place]
    return Token(
        listed.token_ids[place],
        token,
        running_texts([bytes.fromhex(raw)])[0] if raw else token,
        logprob=math.log(prob) if prob else None,
        rank=1 + listed.probs.index(prob),
        top_logprob=replaced.top_logprob,
        bytes=raw,
        special=is_special(token),
        forced=True,
    )


def score_request(trace: Trace, entry: CatalogEntry, overrides: Mapping[str, object]) -> Request:
    """This trace's text after its own conversation, scored by the server."""
    info = trace.info
    if not info.text:
        raise InvalidInput("This trace has no text to score.")
    stated = info.params or info.reported
    prompting: dict[str, Any] = {name: getattr(stated, name, None) for name in PROMPTING}
    if info.turns and info.params is not None and info.params.prompt_token_ids is not None:
        extras = info.chat_extras or ChatExtras()
        prompting = msgspec.structs.asdict(extras) | {"messages": conversation_of(trace) or None}
    prompt = None if prompting["messages"] else info.prompt
    params = Params(prompt, continuation=info.text, use_chat_template=was_templated(info), **prompting)
    changes = dict(overrides)
    if params.messages and "prompt" in changes:
        params = params.with_prompt(FIELDS["prompt"].read({"prompt": changes.pop("prompt")}) or "")
    return Request(fit(override(params, changes, SCORE_FIELDS), entry, overrides))
