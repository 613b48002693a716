"""OpenAI's request body as the parameters of traces on a local model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from inference.errors import InvalidInput
from inference.fields import Boolean, Data, Field, Integer, describe_value, expect, only, without
from inference.format.split_reply import ASKS_FOR_JSON_CALLS, CLOSES_CALL
from inference.hub.spec import ModelSpec
from inference.params import FIELDS, MAX_BATCH, MAX_NEW_TOKENS, MAX_SEED, Params, parse_params
from inference.params.conversation import Message, function_of
from inference.params.grammar import check_schema
from inference.params.response_format import ANY_OBJECT
from inference.plan import check_text_sizes, plan, texts_of, token_limit, with_seed
from inference.requests import Limits, Request

OPENAI_DEFAULTS = Params(temperature=1.0, top_p=1.0, probes=())
# These mean here what they mean to OpenAI or, from `min_p` on, to vLLM and llama.cpp.
SAME_FIELDS = (
    *("messages", "tools", "response_format", "stop", "temperature", "top_p", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "min_p", "repetition_penalty", "chat_template_kwargs"),
)
LENGTH_FIELDS = ("max_completion_tokens", "max_tokens")
OTHER_FIELDS = (
    *("model", "stream", "stream_options", "n", "seed", "top_k", "logprobs", "top_logprobs"),
    *("tool_choice", "parallel_tool_calls"),
)
# They say how OpenAI should bill or file a call, and change no answer.
IGNORED_FIELDS = (
    *("user", "safety_identifier", "metadata", "store", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention"),
)
KNOWN_FIELDS = frozenset({*SAME_FIELDS, *LENGTH_FIELDS, *OTHER_FIELDS, *IGNORED_FIELDS})
ADVICE = {
    "reasoning_effort": ' To turn reasoning off, send "chat_template_kwargs": {"enable_thinking": false}.',
    "functions": " Send them as tools.",
}
SEED = Integer(minimum=-MAX_SEED - 1, maximum=MAX_SEED)
TOP_LOGPROBS = Field("top_logprobs", Integer(minimum=0, maximum=20), None)


@dataclass(frozen=True)
class LocalRequest:
    """`params` has no `max_new_tokens` of its own unless `length_field` names where that was given."""

    params: Params
    length_field: str | None
    # How many candidates to give for each token, or None for no logprobs.
    top_logprobs: int | None
    streams_usage: bool

    def requests(self, count: int, spec: ModelSpec, limits: Limits) -> list[Request]:
        """One for each choice, checked against the model. Choice i has the seed + i."""
        params = with_seed(replace(self.params, model=spec.ref.alias))
        if params.tools:
            _require_tool_calls(spec)
        if self.length_field is None:
            check_text_sizes(texts_of(params), spec, limits)
            room = token_limit(spec.shape, limits) - len(spec.encoder.encode_prompt(params))
            params = replace(params, max_new_tokens=max(1, min(room, MAX_NEW_TOKENS)))
        try:
            plan(Request(params), spec, limits)
        except InvalidInput as error:
            message = re.sub(r"\bmax_new_tokens\b", self.length_field or "max_tokens", error.message)
            raise InvalidInput(message, fields=error.fields, code=error.code) from None
        return [Request(replace(params, seed=(params.seed or 0) + index)) for index in range(count)]


def parse_request(body: Data) -> LocalRequest:
    """A field that is null counts as left out. One that would be ignored, and matters, is refused."""
    given = {name: value for name, value in body.items() if value is not None}
    for name in given:
        if name not in KNOWN_FIELDS and (name, given[name]) != ("modalities", ["text"]):
            raise _cannot_honour(name, describe_value(name), ADVICE.get(name, ""))
    same = only(given, SAME_FIELDS)
    # OpenAI's client adds this to a reply, and sends it back with the conversation.
    same["messages"] = [without(message, ["parsed"]) for message in given["messages"]]
    length_field = next((name for name in LENGTH_FIELDS if name in given), None)
    if length_field:
        same["max_new_tokens"] = FIELDS["max_new_tokens"].rule.parse(length_field, given[length_field])
    if "top_k" in given and given["top_k"] != -1:
        same["sample_top_k"] = FIELDS["sample_top_k"].rule.parse("top_k", given["top_k"])
    if same.get("top_p") == 0:
        # OpenAI takes this, and keeps only the likeliest token.
        same |= {"top_p": 1, "sample_top_k": 1}
    if "seed" in given:
        same["seed"] = SEED.parse("seed", given["seed"]) % (MAX_SEED - MAX_BATCH)
    params = _with_tool_choice(parse_params(same, OPENAI_DEFAULTS), given)
    top_logprobs = _top_logprobs(given)
    params = replace(
        params,
        messages=tuple(map(_for_any_template, params.conversation)),
        min_k=max(params.min_k, top_logprobs or 0),
    )
    options = given.get("stream_options", {})
    expect("stream_options", options, isinstance(options, Mapping), 'an object with "include_usage"')
    return LocalRequest(params, length_field, top_logprobs, bool(options.get("include_usage")))


def _for_any_template(message: Message) -> Message:
    """Most templates do not know OpenAI's newer name for the system, and would leave the message out."""
    return Message("system", message.content, message.name) if message.role == "developer" else message


def _top_logprobs(given: Mapping[str, Any]) -> int | None:
    count: int | None = TOP_LOGPROBS.read(given)
    if Boolean().parse("logprobs", given.get("logprobs", False)):
        return count or 0
    if count:
        raise InvalidInput.of("top_logprobs", "top_logprobs needs logprobs to be true.")
    return None


def _with_tool_choice(params: Params, given: Mapping[str, Any]) -> Params:
    choice = given.get("tool_choice", "auto")
    if choice not in ("auto", "none"):
        advice = ' Only "auto" and "none" work. To make the model write certain JSON, use response_format.'
        raise _cannot_honour("tool_choice", "this tool_choice", advice)
    if choice == "none" or not params.tools:
        return replace(params, tools=None)
    for name, schema in strict_schemas(params).items():
        place = f"The schema of the strict tool {describe_value(name)}"
        try:
            expect(place, schema, isinstance(schema, Mapping), "an object")
            check_schema(place, schema)
        except InvalidInput as error:
            raise InvalidInput.of("tools", error.message) from None
    if Boolean().parse("parallel_tool_calls", given.get("parallel_tool_calls", True)):
        return params
    return parse_params({"stop": [*params.stop, CLOSES_CALL]}, params)


def strict_schemas(params: Params) -> dict[str, Any]:
    """By name, the schema of each tool whose arguments must fit it."""
    functions = map(function_of, params.tools or ())
    return {one["name"]: one.get("parameters") or ANY_OBJECT for one in functions if one.get("strict")}


def _require_tool_calls(spec: ModelSpec) -> None:
    """The template has to show the model its tools, and ask for calls in the form that is read back."""
    function = {"name": "f", "description": "f", "parameters": {"type": "object", "properties": {}}}
    asking = Params(messages=(Message("user", "a"),), tools=({"type": "function", "function": function},))
    tokens = spec.encoder.vocabulary.tokens(spec.encoder.encode_prompt(asking))
    if not ASKS_FOR_JSON_CALLS.search("".join(token.text for token in tokens)):
        raise InvalidInput.of(
            "tools",
            f"{spec.ref.alias} cannot use tools here: its chat template does not ask for calls as JSON "
            "inside <tool_call>. Choose a model whose template does, such as granite-4.0-350m.",
            code="unsupported_parameter",
        )


def _cannot_honour(field: str, what: str, advice: str) -> InvalidInput:
    message = f"A local model cannot honour {what}.{advice}"
    return InvalidInput.of(field[:100], message, code="unsupported_parameter")
