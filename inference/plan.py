"""From a request to exactly what will run, with every check that needs the model's spec. No torch."""

import dataclasses
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import msgspec

from inference.errors import InvalidInput, ModelUnavailable, check_index
from inference.format.trace import ModelRef, ModelShape
from inference.hub.spec import ModelSpec
from inference.params import PROBES, Ablation, Params
from inference.params.edits import MAX_DISTINCT_TEXTS, Edit, EditText, distinct_texts
from inference.questions import Sequence, check_size
from inference.questions.parts import stored_questions
from inference.requests import Limits, Request

# A trace with more tokens, or more drawn ones, stores probes only if its request names them.
PROBED_TOKENS, PROBED_DRAWS = 2048, 512
# The texts of a trace's edits may together be this many times as long as one trace.
EDIT_CONTEXTS = 8
# Or twice the model's heads and MLPs, if that is more.
MAX_ABLATIONS = 1024
# The settings that leave the model's own distribution as it is.
NO_SAMPLER: Mapping[str, Any] = {
    "temperature": 1.0,
    "top_p": 1.0,
    "sample_top_k": 0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "logit_bias": None,
}


@dataclass(frozen=True)
class Plan:
    """`given_ids` are the first steps, which no sampler draws; `forced` are those to mark as such."""

    params: Params
    prompt_ids: list[int]
    given_ids: list[int]
    forced: frozenset[int]
    layers: list[int]
    # Those of `params`, with their texts as token ids.
    edits: tuple[Edit, ...]
    # What it took to make, which is mostly tokenizing.
    seconds: float = dataclasses.field(default=0, compare=False)


def with_seed(params: Params) -> Params:
    """A drawn seed is short, so that it is easy to cite and any JSON reader keeps it whole."""
    return params if params.seed is not None else replace(params, seed=secrets.randbelow(2**31))


def check_revision(model: ModelRef, wanted: str | None) -> None:
    if wanted is not None and wanted != model.revision:
        raise ModelUnavailable(
            f"This trace was made with {model.alias} at revision {wanted[:12]}, "
            f"and this site now has {(model.revision or '')[:12]}."
        )


def plan(request: Request, spec: ModelSpec, limits: Limits) -> Plan:
    started = time.perf_counter()
    check_revision(spec.ref, request.revision)
    params, encoder = with_seed(request.params), spec.encoder
    if request.prefix is not None:
        prompt_ids, given_ids = request.prefix.prompt_ids, request.prefix.step_ids
        forced = frozenset(request.prefix.forced)
        for token_id in (*prompt_ids, *given_ids):
            check_index("token_id", token_id, spec.shape.vocab_size)
    else:
        check_text_sizes(_longest_message(params) | texts_of(params), spec, limits)
        prompt_ids, given_ids = encode_request(params, spec)
        forced = frozenset(range(len(given_ids)))
    params = replace(
        params,
        model=spec.ref.alias,
        use_chat_template=encoder.uses_template(params),
        add_bos=prompt_ids[0] == encoder.bos_id if params.add_bos is None else params.add_bos,
    )
    if params.is_scoring:
        params = params if params.score_with_sampler else replace(params, **NO_SAMPLER)
        params = replace(params, max_new_tokens=len(given_ids), stop=())
    if params.logit_bias:
        check_index("logit_bias", max(params.logit_bias), spec.shape.vocab_size)
    _check_response_format(params, spec)
    layers = list(params.layers or range(spec.shape.num_layers))
    _check_length(params, prompt_ids, spec, limits)
    length, draws = len(prompt_ids) + params.max_new_tokens, params.max_new_tokens - len(given_ids)
    is_long = (
        length > PROBED_TOKENS
        or draws > PROBED_DRAWS
        or _numbers(params, length, layers) > limits.max_numbers
    )
    if is_long and params.probes == PROBES and not request.names_probes:
        params = replace(params, probes=())
    _check_internals(params, length, layers, spec.shape, limits)
    edits = _encode_edits(params, spec, limits)
    _check_edits(edits, length, spec.shape, limits)
    return Plan(params, prompt_ids, given_ids, forced, layers, edits, time.perf_counter() - started)


def check_sequence(sequence: Sequence, shape: ModelShape, limits: Limits) -> None:
    """A sequence may come from an imported file, so it is checked against the real model's shape."""
    if not 0 < len(sequence.ids) <= (limit := token_limit(shape, limits)):
        raise InvalidInput(f"This trace has {len(sequence.ids)} tokens; a replay takes from 1 to {limit}.")
    check_index("token_id", max(sequence.ids), shape.vocab_size)
    _check_ablations(sequence.ablate, limit, shape)
    _check_edits(sequence.edits, limit, shape, limits)


def token_limit(shape: ModelShape, limits: Limits) -> int:
    """The most tokens in one trace, the prompt's included."""
    return min(shape.context, limits.max_tokens)


def texts_of(params: Params) -> dict[str, str]:
    """The texts that a request has to tokenize, by field."""
    texts = {name: getattr(params, name) for name in ("prompt", "system_prompt", "continuation")}
    texts["messages"] = "".join(
        message.content + (message.reasoning_content or "") + _as_json(message.tool_calls)
        for message in params.messages or ()
    )
    texts |= {name: _as_json(getattr(params, name)) for name in ("tools", "chat_template_kwargs")}
    texts["edits"] = "".join(t for edit in params.edits for t in edit.all_texts if isinstance(t, str))
    return {name: text for name, text in texts.items() if text}


def _longest_message(params: Params) -> dict[str, str]:
    """By its name, so that a refusal can point to it."""
    if params.messages is None:
        return {}
    index, message = max(enumerate(params.messages), key=lambda entry: len(entry[1].content))
    return {params.name_of_message(index): message.content}


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode() if value else ""


def check_text_sizes(texts: Mapping[str, str], spec: ModelSpec, limits: Limits) -> None:
    """Refuse a text that is far past the model's context, without tokenizing all of it."""
    for field, text in texts.items():
        limit = token_limit(spec.shape, limits) * (EDIT_CONTEXTS if field == "edits" else 1)
        if spec.encoder.is_far_longer(text, limit):
            raise InvalidInput.of(
                field.partition("[")[0],
                f"{field} has {len(text):,} characters, which is far more than fits: "
                f"the limit on {spec.ref.alias} is {limit} tokens. Shorten it.",
                code="prompt_too_long",
            )


def check_embedded(field: str, ids: list[int], spec: ModelSpec) -> None:
    """A tokenizer may have added tokens, such as an image's placeholder, past the model's last embedding."""
    if (token_id := max(ids, default=0)) >= spec.shape.vocab_size:
        token = spec.encoder.vocabulary.piece(token_id).token
        raise InvalidInput.of(
            field,
            f"{field} holds {token!r}, a token that {spec.ref.alias} cannot read: its tokenizer has it as "
            f"id {token_id}, and its embeddings end at {spec.shape.vocab_size - 1}.",
        )


def encode_request(params: Params, spec: ModelSpec) -> tuple[list[int], list[int]]:
    """The ids of the prompt, and those of the text to score, if there is one."""
    prompt_ids = spec.encoder.encode_prompt(params)
    if params.prompt_token_ids:
        check_index("prompt_token_ids", max(prompt_ids), spec.shape.vocab_size)
    check_embedded("system_prompt", spec.encoder.encode(params.system_prompt or ""), spec)
    check_embedded("prompt" if params.messages is None else "messages", prompt_ids, spec)
    if params.continuation_token_ids:
        given_ids = list(params.continuation_token_ids)
        check_index("continuation_token_ids", max(given_ids), spec.shape.vocab_size)
    else:
        given_ids = spec.encoder.encode_after(prompt_ids, params.continuation or "")
        check_embedded("continuation", given_ids, spec)
    if not params.conversation and not prompt_ids:
        prompt_ids, given_ids = given_ids[:1], given_ids[1:]
    if params.is_scoring and not given_ids:
        message = "continuation has no token to score. With no prompt or start token, it needs at least two."
        raise InvalidInput.of("continuation", message)
    if not prompt_ids:
        raise InvalidInput.of("prompt", "prompt gives no tokens with this model's tokenizer.")
    return prompt_ids, given_ids


def _check_response_format(params: Params, spec: ModelSpec) -> None:
    if params.response_format is None:
        return
    if params.tools and not params.is_scoring:
        message = "response_format would rule out every tool call on a local model. Leave out it or tools."
        raise InvalidInput.of("response_format", message, mentions=["tools"])
    if not spec.end_ids:
        message = f"response_format needs a model with an end token, and {spec.ref.alias} has none."
        raise InvalidInput.of("response_format", message)


def _check_length(params: Params, prompt_ids: list[int], spec: ModelSpec, limits: Limits) -> None:
    prompt_length, limit = len(prompt_ids), token_limit(spec.shape, limits)
    if prompt_length + params.max_new_tokens <= limit:
        return
    room = limit - prompt_length
    noun, prompt_field = ("prompt", "prompt") if params.messages is None else ("conversation", "messages")
    prompt_field = "prompt_token_ids" if params.prompt_token_ids else prompt_field
    if params.is_scoring:
        field, rest, advice = "continuation", "the continuation has", "Shorten the text."
    else:
        field, rest = prompt_field, "max_new_tokens is"
        advice = f"Shorten the {noun}" + (f", or ask for at most {room} new tokens." if room > 0 else ".")
    if params.messages is not None and room <= 0:
        turns = spec.encoder.turns(params, prompt_ids)
        passing = next((turn.message for turn in turns if turn.end >= limit), len(params.messages) - 1)
        place = "the template's own text or the tools" if passing is None else params.name_of_message(passing)
        advice = f"It is passed in {place}. Shorten the conversation."
    raise InvalidInput.of(
        field if room > 0 else prompt_field,
        f"The {noun} has {prompt_length} tokens and {rest} {params.max_new_tokens}; "
        f"the limit for both together on {spec.ref.alias} is {limit}. {advice}",
        code="prompt_too_long",
        mentions=["continuation", "max_new_tokens"],
    )


def _check_internals(
    params: Params, length: int, layers: list[int], shape: ModelShape, limits: Limits
) -> None:
    for layer in layers:
        check_index("layers", layer, shape.num_layers)
    if len(params.ablate) > (most := max(MAX_ABLATIONS, 2 * shape.num_layers * (shape.num_heads + 1))):
        message = (
            f"ablate may hold at most {most:,} entries; found {len(params.ablate):,}. Name each part once."
        )
        raise InvalidInput.of("ablate", message)
    _check_ablations(params.ablate, length, shape)
    advice = "Lower max_new_tokens or max_k, or choose fewer layers or probes."
    check_size("layers", _numbers(params, length, layers), limits, advice, "max_new_tokens", "max_k")


def _numbers(params: Params, length: int, layers: list[int]) -> int:
    """At most how many a trace stores: its candidates and its probes."""
    return length * (7 * params.max_k + len(layers) * sum(kind.numbers for kind in stored_questions(params)))


def _check_ablations(ablations: tuple[Ablation, ...], length: int, shape: ModelShape) -> None:
    try:
        for ablation in ablations:
            check_index("layer", ablation.layer, shape.num_layers)
            check_index("from_position", ablation.from_position, length)
            if ablation.head is not None:
                check_index("head", ablation.head, shape.num_heads)
    except InvalidInput as error:
        raise InvalidInput.of("ablate", f"In ablate, {error.message}") from error


def _encode_edits(params: Params, spec: ModelSpec, limits: Limits) -> tuple[Edit, ...]:
    """Each text is encoded in the prompt's place, so with its start token, template and earlier messages."""
    check_text_sizes({"edits": texts_of(params).get("edits", "")}, spec, limits)
    _check_edit_passes(params.edits)
    total = 0

    @cache
    def ids_of(text: str) -> EditText:
        return tuple(spec.encoder.encode_prompt(params.with_prompt(text)))

    def encode(text: EditText) -> EditText:
        nonlocal total
        ids = ids_of(text) if isinstance(text, str) else text
        # Counted as they come, since every text may bring a long conversation with it.
        total += len(ids)
        _check_edit_tokens(total, spec.shape, limits)
        return ids

    return tuple(edit.with_texts(encode) for edit in params.edits)


def _check_edit_passes(edits: tuple[Edit, ...]) -> None:
    if (count := len(distinct_texts(edits))) > MAX_DISTINCT_TEXTS:
        message = (
            f"edits hold {count:,} different texts, and the limit is {MAX_DISTINCT_TEXTS}. "
            "Each takes a pass of the model, so give fewer, or let the edits share them."
        )
        raise InvalidInput.of("edits", message)


def _check_edit_tokens(count: int, shape: ModelShape, limits: Limits) -> None:
    if count > (most := EDIT_CONTEXTS * token_limit(shape, limits)):
        message = f"The texts in edits have more than {most:,} tokens together. Give fewer or shorter ones."
        raise InvalidInput.of("edits", message, code="prompt_too_long")


def _check_edits(edits: tuple[Edit, ...], length: int, shape: ModelShape, limits: Limits) -> None:
    _check_edit_passes(edits)
    _check_edit_tokens(sum(len(ids) for edit in edits for ids in edit.all_texts), shape, limits)
    for index, edit in enumerate(edits):
        try:
            _check_edit(edit, length, shape, token_limit(shape, limits))
        except InvalidInput as error:
            raise InvalidInput.of("edits", f"In edits[{index}], {error.message}") from error


def _check_edit(edit: Edit, length: int, shape: ModelShape, limit: int) -> None:
    check_index("layer", edit.layer, shape.num_layers)
    if edit.head is not None:
        check_index("head", edit.head, shape.num_heads)
    if isinstance(edit.index, int) and shape.mlp_dim:
        check_index("index", edit.index, shape.mlp_dim)
    field, positions = (
        ("positions", edit.positions) if edit.positions else ("from_position", [edit.from_position])
    )
    check_index(field, max(positions), length)
    for ids in edit.all_texts:
        if isinstance(ids, str) or not 1 <= len(ids) <= limit:
            raise InvalidInput(f"a text must have 1 to {limit} tokens; found {len(ids)}.")
        check_index("a text's token id", max(ids), shape.vocab_size)
    if edit.text is not None and min(positions) >= len(edit.text):
        raise InvalidInput(
            f"text has {len(edit.text)} tokens, so it has no position {min(positions)} to patch from."
        )
    if edit.texts and all(len(ids) == 1 for ids in edit.texts):
        raise InvalidInput("a mean leaves out each text's first token, so one of texts needs at least two.")
