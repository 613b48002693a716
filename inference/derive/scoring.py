"""Scoring a finished trace's text anew, under another model or prompt. No torch."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from inference.compare.alignment import lent_first_token
from inference.compare.context import conversation_of, extras_of
from inference.derive import override, params_of
from inference.derive.conversations import as_transcript, with_last_question
from inference.errors import InvalidInput
from inference.fields import without
from inference.format.trace import ChatExtras, Info, Trace, Turn
from inference.hub.prompt import PromptEncoder
from inference.hub.spec import ModelSpec
from inference.params import FIELDS, Ablation, Params, params_as_request, parse_params
from inference.params.conversation import Message
from inference.plan import NO_SAMPLER, check_text_sizes, encode_request, texts_of
from inference.questions.resampling import SAMPLING_FIELDS
from inference.requests import Limits, Request

SCORE_FIELDS = [name for name in FIELDS if name not in SAMPLING_FIELDS and "continuation" not in name]
SCORE_FIELDS += ["response_format"]
PROMPT_FIELDS = ("prompt", "system_prompt", "messages", "prompt_token_ids", "tools", "chat_template_kwargs")
# Kinds of response whose prompt is the very text that the model read, and not a message in a chat.
PLAIN_SOURCES = ("OpenAI completions", "llama.cpp", "TGI", "SGLang", "vLLM")
# No real text has this many characters for each token, so the rest of a longer one need not be tokenized.
CHARACTERS_PER_TOKEN = 64


def score_request(trace: Trace, overrides: Mapping[str, object], spec: ModelSpec) -> Request:
    """This trace's continuation, scored by the model of `spec`: by id if the tokenizers match."""
    ids = [token.token_id for token in trace.tokens if token.token_id is not None]
    has_all_ids = len(ids) == len(trace.tokens)
    has_same_ids = has_all_ids and trace.info.tokenizer_fingerprint == spec.encoder.fingerprint
    params = _prompting(trace, spec, has_same_ids=has_same_ids)
    turns = trace.info.turns if params.prompt_token_ids is not None else []
    if turns and _changes_only_the_question(overrides, turns):
        params, turns = with_last_question(params, turns, FIELDS["prompt"].read(overrides), spec.encoder)
        overrides = without(overrides, ("prompt",))
    elif turns and _changes_prompting(overrides):
        params = replace(params, prompt_token_ids=None, use_chat_template=None, add_bos=None)
        extras = trace.info.chat_extras or ChatExtras()
        params = replace(params, tools=extras.tools, chat_template_kwargs=extras.chat_template_kwargs)
        params = replace(params, messages=conversation_of(trace) or None)
    is_kept = "prompt" not in overrides or overrides.get("use_chat_template") is False
    params, overrides = _with_changed_conversation(params, overrides, spec.encoder)
    params = _with_changed_prompting(params, overrides)
    start = len(trace.prompt_tokens)
    if lent_first_token(trace) and "prompt" not in overrides:
        if has_same_ids:
            start = 0
        else:
            params = replace(params, prompt=trace.prompt_tokens[0].text or None, use_chat_template=False)
    if has_same_ids and trace.steps:
        params = replace(params, continuation=None, continuation_token_ids=tuple(ids[start:]))
    elif trace.info.text:
        params = replace(params, continuation=trace.info.text, continuation_token_ids=None)
    else:
        raise InvalidInput("This trace has no text to score.")
    if overrides.get("score_with_sampler") is not False:
        params = _with_reported_sampler(params, trace.info, spec, has_same_ids=has_same_ids)
    params = _with_response_format(params, trace.info, spec)
    params = replace(override(params, overrides, SCORE_FIELDS), model=spec.ref.alias)
    if not spec.encoder.uses_template(params) and not {"tools", "chat_template_kwargs"} & overrides.keys():
        params = replace(params, tools=None, chat_template_kwargs=None)
    if (
        params.system_prompt is not None
        and "system_prompt" not in overrides
        and not _takes_system_prompt(params, spec.encoder)
    ):
        is_kept = is_kept and bool(params.prompt) and not spec.encoder.uses_template(params)
        prompt = as_transcript(params.conversation) if is_kept else params.prompt
        params = replace(params, prompt=prompt, system_prompt=None)
    if params.ablate and "ablate" not in overrides and start > 0:
        new_ids = spec.encoder.encode_prompt(params)
        params = replace(params, ablate=tuple(_moved(part, ids[:start], new_ids) for part in params.ablate))
    if params.prompt_token_ids is None or overrides.get("prompt_token_ids") is not None:
        return Request(params)
    is_same = params.prompt_token_ids == tuple(ids[:start])
    deletion = trace.info.deletion if is_same else None
    return Request(params, turns=turns, deletion=deletion, chat_extras=trace.info.chat_extras)


def _changes_prompting(overrides: Mapping[str, object]) -> bool:
    return overrides.get("use_chat_template") is False or not overrides.keys().isdisjoint(PROMPT_FIELDS)


def _changes_only_the_question(overrides: Mapping[str, object], turns: list[Turn]) -> bool:
    """Then a conversation that is given by id keeps all its other ids."""
    others = without(overrides, ("prompt",))
    has_question = bool(overrides.get("prompt")) and any(turn.role == "user" for turn in turns)
    return has_question and not _changes_prompting(others)


def part_that_fits(params: Params, spec: ModelSpec, limit: int) -> Params:
    """The start of the text, up to `limit` tokens in all; `params` itself if the whole fits.

    A prompt that leaves no room keeps its end, within half of the limit.
    """
    most = limit * CHARACTERS_PER_TOKEN
    fitted = replace(
        params,
        prompt=params.prompt and params.prompt[-most:],
        continuation=params.continuation and params.continuation[:most],
    )
    check_text_sizes(without(texts_of(params), ("prompt", "continuation")), spec, Limits(max_tokens=limit))
    prompt_ids, given_ids = encode_request(fitted, spec)
    if fitted == params and len(prompt_ids) + len(given_ids) <= limit:
        return params
    if len(prompt_ids) >= limit and params.messages is not None:
        # A conversation is never cut: its plan is refused, and names the message that passes the limit.
        return params
    if len(prompt_ids) >= limit and fitted.prompt is not None:
        kept = spec.encoder.vocabulary.tokens(spec.encoder.encode(fitted.prompt))[-(limit // 2) :]
        fitted = replace(fitted, prompt="".join(token.text for token in kept))
        prompt_ids, given_ids = encode_request(fitted, spec)
    ids = (prompt_ids + given_ids)[: max(limit, len(prompt_ids) + 1)]
    tokens = spec.encoder.vocabulary.tokens(ids)
    # It ends on a whole character.
    while len(ids) > len(prompt_ids) + 1 and not tokens[len(ids) - 1].text:
        ids.pop()
    # With no prompt or start token, the text's first token serves as the prompt, and is part of the text.
    start = len(spec.encoder.encode_prompt(fitted))
    return replace(fitted, continuation=None, continuation_token_ids=tuple(ids[start:]))


def was_templated(info: Info) -> bool | None:
    """Whether the source's prompt was wrapped in a chat template, if that is known."""
    stated = info.params or info.reported
    if info.turns:
        return True
    if stated is not None and stated.use_chat_template is not None:
        return stated.use_chat_template
    if stated is not None and stated.messages:
        return True
    return False if info.source in PLAIN_SOURCES else None


def _prompting(trace: Trace, spec: ModelSpec, *, has_same_ids: bool) -> Params:
    """As much of how the source was prompted and probed as the model of `spec` allows."""
    info, encoder = trace.info, spec.encoder
    if info.params is not None and info.model.alias == spec.ref.alias:
        return params_of(trace)
    if info.params is not None and has_same_ids:
        params = replace(params_of(trace), layers=None, ablate=(), edits=())
        if encoder.has_template or params.messages or not params.use_chat_template:
            return params
        return replace(params, use_chat_template=False, add_bos=None)
    stated, templated = info.params or info.reported, was_templated(info)
    extras = extras_of(info) or ChatExtras()
    asked = Params(tools=extras.tools, chat_template_kwargs=extras.chat_template_kwargs)
    if stated and stated.messages:
        return _checked(replace(asked, messages=stated.messages))
    is_by_id = info.params is not None and info.params.prompt_token_ids is not None
    if is_by_id and len(messages := conversation_of(trace)) > 1:
        return (
            _checked(replace(asked, messages=messages))
            if encoder.has_template
            else Params(as_transcript(messages))
        )
    # A branch of a text with no prompt has its start token as one, which means nothing to another model.
    is_only_special = bool(trace.prompt_tokens) and all(token.special for token in trace.prompt_tokens)
    if is_only_special or not info.prompt:
        return Params()
    if info.params is not None:
        # A template's own start token is no choice of the user's. Nor is the lack of one a reason to
        # leave it out for a model that was trained with it.
        had_bos = info.params.add_bos and not templated
    else:
        is_same_model = info.model.repository == spec.ref.repository and bool(trace.prompt_tokens)
        had_bos = is_same_model and trace.prompt_tokens[0].token_id == encoder.bos_id
    return replace(
        _checked(replace(asked, prompt="-")),
        prompt=info.prompt,
        use_chat_template=templated and encoder.has_template,
        system_prompt=stated.system_prompt if stated else None,
        add_bos=True if had_bos and encoder.bos_id is not None else None,
    )


def _checked(params: Params) -> Params:
    """An archive may state any conversation."""
    return parse_params(params_as_request(params))


def _with_reported_sampler(params: Params, info: Info, spec: ModelSpec, *, has_same_ids: bool) -> Params:
    """With the sampling settings that an import states. Those that it does not state are off."""
    if info.params is not None or info.reported is None:
        return params
    stated = {name: value for name in NO_SAMPLER if (value := getattr(info.reported, name)) is not None}
    names = (spec.ref.alias, spec.ref.repository, (spec.ref.repository or "").rpartition("/")[2])
    if not has_same_ids and info.model.repository not in names:
        # Its ids mean other tokens to this model.
        stated.pop("logit_bias", None)
    usable = {}
    for name, value in stated.items():
        with suppress(InvalidInput):
            usable[name] = FIELDS[name].rule.parse(name, value)
    if all(value == NO_SAMPLER[name] for name, value in usable.items()):
        return params
    return replace(params, **{**NO_SAMPLER, **usable}, score_with_sampler=True)


def _with_response_format(params: Params, info: Info, spec: ModelSpec) -> Params:
    """The source's, if it can be enforced here, so that its keys are not scored as surprises."""
    stated = info.params or info.reported
    if stated is not None and stated.response_format is not None and spec.end_ids:
        with suppress(InvalidInput):
            usable = FIELDS["response_format"].rule.parse("response_format", stated.response_format)
            return replace(params, response_format=usable)
    return params


def _with_changed_conversation(
    params: Params, overrides: Mapping[str, object], encoder: PromptEncoder
) -> tuple[Params, Mapping[str, object]]:
    """`prompt` and `system_prompt` change one message each. Returns the overrides that are left."""
    if overrides.get("prompt_token_ids") is not None:
        return replace(params.with_prompt_ids([]), use_chat_template=None, add_bos=None), overrides
    if params.prompt_token_ids is not None and {"prompt", "messages"} & overrides.keys():
        params = replace(params, prompt_token_ids=None, use_chat_template=None, add_bos=None)
    if overrides.get("messages") is not None:
        anew = replace(params, prompt=None, system_prompt=None)
        return replace(anew, use_chat_template=None, add_bos=None), overrides
    if params.messages is None:
        return params, overrides
    prompt, system = (FIELDS[name].read(overrides) for name in ("prompt", "system_prompt"))
    is_removed = "messages" in overrides or ("prompt" in overrides and not prompt)
    is_plain = overrides.get("use_chat_template") is False
    if is_removed or (prompt and not encoder.has_template and not is_plain):
        plain = replace(params, messages=None, prompt=params.last_prompt or None)
        return replace(plain, use_chat_template=None, add_bos=None), overrides
    if "system_prompt" in overrides:
        rest = params.messages[params.messages[0].role in ("system", "developer") :]
        params = replace(params, messages=((Message("system", system), *rest) if system else rest) or None)
    params = params.with_prompt(prompt) if prompt else params
    if is_plain:
        plain = replace(params, messages=None, prompt=as_transcript(params.conversation) or None)
        params = replace(plain, use_chat_template=None, add_bos=None)
    return params, without(overrides, ("prompt", "system_prompt"))


def _with_changed_prompting(params: Params, overrides: Mapping[str, object]) -> Params:
    """What the source's run filled in went with its prompt and template."""
    if params.messages is not None:
        return params
    prompt = overrides.get("prompt", params.prompt)
    if (params.prompt is None and "prompt" in overrides) or (prompt is None and params.use_chat_template):
        return replace(params, use_chat_template=None, add_bos=None)
    if overrides.get("use_chat_template", params.use_chat_template) != params.use_chat_template:
        return replace(params, add_bos=None)
    if overrides.get("system_prompt") and not params.use_chat_template:
        # Asking for a system prompt is asking for the template.
        return replace(params, use_chat_template=None, add_bos=None)
    return params


def _takes_system_prompt(params: Params, encoder: PromptEncoder) -> bool:
    """Plain text has no place for one, and some templates refuse it."""
    try:
        encoder.encode_prompt(replace(params, prompt=params.prompt and "-"))
    except InvalidInput as error:
        return "system_prompt" not in error.fields
    return True


def _moved(part: Ablation, old_prompt: list[int], new_prompt: list[int]) -> Ablation:
    """The same ablation after another prompt.

    It keeps its distance from the text, unless it starts at the first token or in an opening that both share.
    """
    alike = [old == new for old, new in zip(old_prompt[:-1], new_prompt[:-1], strict=False)]
    shared = [*alike, False].index(False)
    if part.from_position < shared or (part.from_position == 0 and len(old_prompt) > 1):
        return part
    shift = len(new_prompt) - len(old_prompt)
    return replace(part, from_position=max(shared, part.from_position + shift))
