"""The parameters of a trace.

A parameter's name, default, bounds and help are written here once. The form, the API and the command
line are built from `FIELDS`, and all validate through `parse_params`. The field table in docs/api.md is
written separately, and a test holds it against `FIELDS`.
"""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import msgspec

from inference.errors import InvalidInput
from inference.fields import (
    INDEX_SCHEMA,
    Boolean,
    Indices,
    Integer,
    Number,
    Rule,
    Schema,
    Text,
    declare,
    expect,
    fields_of,
    object_schema,
    parse_index,
    parse_list,
    parse_text,
    read_all,
    refuse_unknown,
)
from inference.params.conversation import JsonObject, Message, Messages, Scalar, TemplateKwargs, Tools
from inference.params.edits import Edit, Edits
from inference.params.response_format import ResponseFormat

Probe = Literal["logit_lens", "attention", "activations"]
PROBES: tuple[Probe, ...] = get_args(Probe)
MAX_SEED = 2**63 - 1
MAX_BATCH = 16
MAX_NEW_TOKENS = 4096
MAX_STOPS = 16
MAX_STOP_LENGTH = 1000
MAX_BIASED_TOKENS = 1024

Group = Literal["text", "sampling", "prompting", "candidates", "internals"]


@dataclass(frozen=True)
class Ablation:
    """One head, or one MLP, whose output is zeroed from a position on."""

    layer: int
    head: int | None = None
    mlp: bool = False
    from_position: int = 0


class Layers(Indices):
    def parse(self, name: str, value: Any) -> Any:
        return tuple(sorted(set(super().parse(name, value))))


class Probes(Rule):
    kind = "probes"

    def parse(self, name: str, value: Any) -> Any:
        listed = parse_list(name, value)
        for probe in listed:
            expect(name, probe, probe in PROBES, f"chosen from {', '.join(PROBES)}")
        return tuple(probe for probe in PROBES if probe in listed)

    def schema(self) -> Schema:
        return {"type": "array", "items": {"enum": list(PROBES)}}


class Ablations(Rule):
    kind = "ablations"

    def parse(self, name: str, value: Any) -> Any:
        return tuple(dict.fromkeys(self._parse_one(name, item) for item in parse_list(name, value)))

    def schema(self) -> Schema:
        shapes = [
            object_schema({"layer": INDEX_SCHEMA, key: part, "from_position": INDEX_SCHEMA}, ["layer", key])
            for key, part in (("head", INDEX_SCHEMA), ("mlp", {"const": True}))
        ]
        return {"type": "array", "items": {"oneOf": shapes}}

    def _parse_one(self, name: str, value: Any) -> Ablation:
        shape = 'a list of {"layer", "head"} or {"layer", "mlp": true}, each with an optional "from_position"'
        expect(name, value, isinstance(value, Mapping), shape)
        keys = set(value) - {"from_position"}
        is_mlp = keys == {"layer", "mlp"} and value["mlp"] is True
        expect(name, value, is_mlp or keys == {"layer", "head"}, shape)
        return Ablation(mlp=is_mlp, **{key: parse_index(name, value[key]) for key in value if key != "mlp"})


class Stops(Rule):
    """A list of strings or, as OpenAI allows, one string."""

    kind = "strings"

    def parse(self, name: str, value: Any) -> Any:
        listed = [value] if isinstance(value, str) else parse_list(name, value)
        if len(listed) > MAX_STOPS:
            raise InvalidInput.of(name, f"{name} must have at most {MAX_STOPS} strings; found {len(listed)}.")
        for text in listed:
            is_sound = isinstance(text, str) and 0 < len(parse_text(name, text)) <= MAX_STOP_LENGTH
            expect(name, text, is_sound, f"made of strings of 1 to {MAX_STOP_LENGTH} characters")
        return tuple(dict.fromkeys(listed))

    def schema(self) -> Schema:
        text = Text(may_be_empty=False, max_length=MAX_STOP_LENGTH).schema()
        return {"type": "array", "items": text, "maxItems": MAX_STOPS}


class LogitBias(Rule):
    kind = "json"
    bias = Number(minimum=-100, maximum=100)

    def parse(self, name: str, value: Any) -> Any:
        expect(
            name, value, isinstance(value, Mapping), 'an object from token id to bias, such as {"198": -100}'
        )
        if len(value) > MAX_BIASED_TOKENS:
            raise InvalidInput.of(
                name, f"{name} must have at most {MAX_BIASED_TOKENS} ids; found {len(value)}."
            )
        biases = {}
        for key, bias in value.items():
            is_id = isinstance(key, str | int) and re.fullmatch(r"[0-9]{1,9}", str(key)) is not None
            token_id = int(expect(name, key, is_id, "keyed by token ids"))
            try:
                biases[token_id] = self.bias.parse(f"{name}[{token_id}]", bias)
            except InvalidInput as error:
                raise InvalidInput.of(name, error.message) from None
        return biases or None

    def schema(self) -> Schema:
        return {
            "type": "object",
            "additionalProperties": self.bias.schema(),
            "maxProperties": MAX_BIASED_TOKENS,
        }


def _param(default: Any, rule: type[Rule], group: Group, label: str, help_text: str, **options: Any) -> Any:
    return declare(rule(help_text, label=label, group=group, **options), default)


@dataclass(frozen=True)
class Params:
    """A request for one trace. `None` leaves the choice to the site or the model; a run records it."""

    # fmt: off
    prompt: str | None = _param(
        None, Text, "text", "Prompt",
        "The text to continue, taken exactly as it is. Optional with messages or a text to score.")
    model: str | None = _param(
        None, Text, "text", "Model", "The name of one of the site's models. By default, the site chooses.")
    continuation: str | None = _param(
        None, Text, "text", "Text to score",
        "The model writes nothing, and says how likely each token of this text is. Keep its leading space.")
    continuation_token_ids: tuple[int, ...] | None = _param(
        None, Indices, "text", "Token ids to score",
        "Score tokens by their ids, in place of a text. Only ids repeat a sampled trace exactly.")
    max_new_tokens: int = _param(
        64, Integer, "sampling", "New tokens",
        "The most tokens to write. A token is a word or a piece of one.", minimum=1, maximum=MAX_NEW_TOKENS)
    temperature: float = _param(
        0.8, Number, "sampling", "Temperature",
        "Higher is more adventurous. 0 always takes the likeliest token.", minimum=0, maximum=5)
    top_p: float = _param(
        0.95, Number, "sampling", "Top-p",
        "Choose only among the likeliest tokens whose probabilities add up to this. 1 is off.",
        minimum=0, maximum=1, above_minimum=True)
    sample_top_k: int = _param(
        0, Integer, "sampling", "Top-k", "Choose only among this many likeliest tokens. 0 is off.",
        minimum=0, maximum=1_000_000)
    repetition_penalty: float = _param(
        1.0, Number, "sampling", "Repetition penalty",
        "Above 1 makes tokens that already appeared less likely. 1 is off.",
        minimum=0, maximum=10, above_minimum=True)
    seed: int | None = _param(
        None, Integer, "sampling", "Seed",
        "The same seed and settings give the same text again. By default, it is random.",
        minimum=0, maximum=MAX_SEED)
    use_chat_template: bool | None = _param(
        None, Boolean, "prompting", "Chat template",
        "Present the prompt as a user's message in a chat. By default, it is on for chat models.")
    system_prompt: str | None = _param(
        None, Text, "prompting", "System prompt",
        "Instructions that a chat model reads first. It needs the chat template.")
    add_bos: bool | None = _param(
        None, Boolean, "prompting", "Start token",
        "Begin with the token that marks the start of a text (BOS). By default, as is usual for the model.")
    min_k: int = _param(
        8, Integer, "candidates", "Fewest candidates",
        "Record at least this many alternatives for each token.", minimum=1, maximum=256)
    max_k: int = _param(
        64, Integer, "candidates", "Most candidates", "Record at most this many alternatives for each token.",
        minimum=1, maximum=256)
    mass_threshold: float = _param(
        0.95, Number, "candidates", "Probability to cover",
        "Stop recording alternatives once their probabilities add up to this.",
        minimum=0, maximum=1, above_minimum=True)
    probes: tuple[Probe, ...] = _param(
        PROBES, Probes, "internals", "Probes",
        "What to store of the model's insides. The rest is computed when it is viewed.")
    layers: tuple[int, ...] | None = _param(
        None, Layers, "internals", "Layers",
        "The layers to record, counted from 0. By default, all of them.")
    lens_final_norm: bool = _param(
        True, Boolean, "internals", "Final norm in the lens",
        "Rescale each layer as the model does its last one, before the logit lens reads a prediction.")
    ablate: tuple[Ablation, ...] = _param(
        (), Ablations, "internals", "Ablations",
        "Parts of the model to switch off: attention heads (h9.9) or MLPs (m3).")
    messages: tuple[Message, ...] | None = _param(
        None, Messages, "text", "Messages",
        "A conversation in OpenAI's format. If the assistant speaks last, the model continues that message.")
    tools: tuple[JsonObject, ...] | None = _param(
        None, Tools, "prompting", "Tools", "The functions that the model may call, as OpenAI lists them.")
    chat_template_kwargs: Mapping[str, Scalar] | None = _param(
        None, TemplateKwargs, "prompting", "Template variables",
        'Passed to the chat template, such as {"enable_thinking": false}.')
    stop: tuple[str, ...] = _param(
        (), Stops, "sampling", "Stop strings", "Stop writing as soon as one of these appears.")
    min_p: float = _param(
        0.0, Number, "sampling", "Min-p",
        "Drop tokens that are less likely than this fraction of the top token. 0 is off.",
        minimum=0, maximum=1)
    presence_penalty: float = _param(
        0.0, Number, "sampling", "Presence penalty",
        "Above 0 discourages any token that the model has already written. 0 is off.", minimum=-2, maximum=2)
    frequency_penalty: float = _param(
        0.0, Number, "sampling", "Frequency penalty",
        "Above 0 discourages a token more for each time that the model has written it. 0 is off.",
        minimum=-2, maximum=2)
    logit_bias: Mapping[int, float] | None = _param(
        None, LogitBias, "sampling", "Logit bias",
        "Token ids, each with a number to add to its score (logit): -100 bans it, and 100 forces it.")
    score_with_sampler: bool = _param(
        False, Boolean, "text", "Score with the sampler",
        "Apply the sampling settings to a scored text, to see which of its tokens they would rule out.")
    prompt_token_ids: tuple[int, ...] | None = _param(
        None, Indices, "text", "Prompt as token ids",
        "The ids of all the tokens that the model reads, in place of a prompt. Nothing is added to them.")
    edits: tuple[Edit, ...] = _param(
        (), Edits, "internals", "Edits", "Changes to the model's inner state, such as steering or patching.")
    response_format: Mapping[str, Any] | None = _param(
        None, ResponseFormat, "sampling", "Response format",
        "Allow only JSON: any object, or what fits a JSON Schema. It is written as OpenAI writes it.")
    # fmt: on

    @property
    def is_scoring(self) -> bool:
        return self.continuation is not None or self.continuation_token_ids is not None

    @property
    def conversation(self) -> tuple[Message, ...]:
        """The messages, whether they were given as such or as `prompt` and `system_prompt`."""
        if self.messages is not None:
            return self.messages
        system = () if self.system_prompt is None else (Message("system", self.system_prompt),)
        return () if self.prompt is None else (*system, Message("user", self.prompt))

    @property
    def last_prompt(self) -> str | None:
        """The plain prompt, or the last user message: what titles, cards and `trace.json` call the prompt."""
        return next((one.content for one in reversed(self.conversation) if one.role == "user"), None)

    def with_prompt(self, text: str) -> "Params":
        """With `text` in place of `last_prompt`. A conversation with no user message gains one."""
        if self.messages is None:
            return dataclasses.replace(self, prompt=text, prompt_token_ids=None)
        messages = list(self.messages)
        if asked := [index for index, message in enumerate(messages) if message.role == "user"]:
            messages[asked[-1]] = msgspec.structs.replace(messages[asked[-1]], content=text)
        else:
            messages.insert(len(messages) - (messages[-1].role == "assistant"), Message("user", text))
        return dataclasses.replace(self, messages=tuple(messages))

    def with_prompt_ids(self, ids: Iterable[int]) -> "Params":
        """With these ids as the whole prompt, in place of every way to give it as text."""
        as_text = dict.fromkeys(("prompt", "messages", "system_prompt", "tools", "chat_template_kwargs"))
        return dataclasses.replace(self, prompt_token_ids=tuple(ids), **as_text)  # type: ignore[arg-type]

    def name_of_message(self, index: int) -> str:
        """What an error or a warning calls an entry of `conversation`."""
        role = self.conversation[index].role
        if self.messages is None:
            return "the system prompt" if role == "system" else "the prompt"
        return f"messages[{index}] ({role})"


FIELDS = fields_of(Params)


def parse_params(data: Mapping[str, object], base: Params | None = None, *, given_steps: int = 0) -> Params:
    """Check JSON-like values and lay them over `base`. Every fault is reported, not just the first.

    A branch's `max_new_tokens` counts the steps that it starts with, so `given_steps` raises its bound.
    """
    length = FIELDS["max_new_tokens"]
    longer = dataclasses.replace(length.rule, maximum=MAX_NEW_TOKENS + given_steps)
    fields = {**FIELDS, length.name: dataclasses.replace(length, rule=longer)}

    def read(name: str) -> Any:
        refuse_unknown([name], fields)
        return fields[name].read(data)

    values = dict(zip(data, read_all(*(partial(read, name) for name in data)), strict=True))
    params = dataclasses.replace(base or Params(), **values)
    if "max_k" in values and "min_k" not in values:
        params = dataclasses.replace(params, min_k=min(params.min_k, params.max_k))
    if faults := dict(_conflicts(params)):
        raise InvalidInput.of_each(faults, mentions=["continuation", "max_k"])
    return params


def params_as_request(params: Params) -> dict[str, Any]:
    """The JSON body that `parse_params` reads back as the same parameters."""
    body: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(params))
    if params.is_scoring:
        # A scored text records its own length here, which may be more than can be asked for.
        body["max_new_tokens"] = min(params.max_new_tokens, MAX_NEW_TOKENS)
    body["ablate"] = [
        {"layer": a.layer, **({"mlp": True} if a.mlp else {"head": a.head}), "from_position": a.from_position}
        for a in params.ablate
    ]
    body["edits"] = [edit.as_request() for edit in params.edits]
    return body


def _conflicts(params: Params) -> Iterable[tuple[str, str]]:
    if params.prompt == "":
        yield "prompt", "prompt must not be empty."
    if params.prompt_token_ids is not None:
        if params != params.with_prompt_ids(params.prompt_token_ids):
            yield (
                "prompt_token_ids",
                "prompt_token_ids is the whole prompt: give no other prompt, messages or tools.",
            )
    elif params.messages is not None:
        if params.prompt is not None:
            yield "messages", "Give prompt or messages, not both."
        if params.system_prompt is not None:
            yield "system_prompt", "With messages, give the system prompt as the first of them."
        if params.use_chat_template is False:
            yield "use_chat_template", "use_chat_template cannot be false: messages need the chat template."
    elif params.prompt is None and not params.is_scoring:
        yield "prompt", "prompt is required, unless messages or a continuation are given."
    if params.continuation == "":
        yield "continuation", "continuation must not be empty."
    if params.continuation is not None and params.continuation_token_ids is not None:
        yield "continuation_token_ids", "Give continuation or continuation_token_ids, not both."
    if params.min_k > params.max_k:
        yield "min_k", f"min_k must be at most max_k, {params.max_k}; found {params.min_k}."
