"""The parameters of a trace.

A parameter's name, default, bounds and help are written here once. The form, the API and the command
line are built from `FIELDS`, and all validate through `parse_params`. The field table in docs/api.md is
written separately, and a test holds it against `FIELDS`.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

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
    read_all,
    refuse_unknown,
)

Probe = Literal["logit_lens", "attention", "activations"]
PROBES: tuple[Probe, ...] = get_args(Probe)
MAX_SEED = 2**63 - 1
MAX_BATCH = 16
MAX_NEW_TOKENS = 512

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


def _param(default: Any, rule: type[Rule], group: Group, label: str, help_text: str, **options: Any) -> Any:
    return declare(rule(help_text, label=label, group=group, **options), default)


@dataclass(frozen=True)
class Params:
    """A request for one trace. `None` leaves the choice to the site or the model; a run records it."""

    # fmt: off
    prompt: str | None = _param(
        None, Text, "text", "Prompt",
        "The text to continue, taken exactly as it is. Optional only when scoring a continuation.")
    model: str | None = _param(
        None, Text, "text", "Model", "An alias from the catalog. Left out, the site's default.")
    continuation: str | None = _param(
        None, Text, "text", "Text to score",
        "Score this text instead of sampling. It is tokenized by itself, with no special tokens added.")
    continuation_token_ids: tuple[int, ...] | None = _param(
        None, Indices, "text", "Token ids to score",
        "Score these token ids instead of sampling. Only ids reproduce a sampled trace exactly.")
    max_new_tokens: int = _param(
        64, Integer, "sampling", "New tokens", "The most tokens to generate.",
        minimum=1, maximum=MAX_NEW_TOKENS)
    temperature: float = _param(
        0.8, Number, "sampling", "Temperature",
        "Higher is more adventurous. 0 always takes the likeliest token.", minimum=0, maximum=5)
    top_p: float = _param(
        0.95, Number, "sampling", "Top-p",
        "Sample among the likeliest tokens that together hold this much probability. 1 is off.",
        minimum=0, maximum=1, above_minimum=True)
    sample_top_k: int = _param(
        0, Integer, "sampling", "Top-k", "Sample among this many of the likeliest tokens. 0 is off.",
        minimum=0, maximum=1_000_000)
    repetition_penalty: float = _param(
        1.0, Number, "sampling", "Repetition penalty",
        "Above 1 makes tokens that already appeared less likely. 1 is off.",
        minimum=0, maximum=10, above_minimum=True)
    seed: int | None = _param(
        None, Integer, "sampling", "Seed",
        "Repeating a request with its seed repeats its tokens. Left out, one is drawn and recorded.",
        minimum=0, maximum=MAX_SEED)
    use_chat_template: bool | None = _param(
        None, Boolean, "prompting", "Chat template",
        "Wrap the prompt as a user's message. Left out, it is on for chat models.")
    system_prompt: str | None = _param(
        None, Text, "prompting", "System prompt", "A system message. It needs the chat template.")
    add_bos: bool | None = _param(
        None, Boolean, "prompting", "Start token",
        "Begin with the model's start token (BOS), once. Left out, the tokenizer decides.")
    min_k: int = _param(
        8, Integer, "candidates", "Fewest candidates", "Keep at least this many candidates for each token.",
        minimum=1, maximum=256)
    max_k: int = _param(
        64, Integer, "candidates", "Most candidates", "Keep at most this many candidates for each token.",
        minimum=1, maximum=256)
    mass_threshold: float = _param(
        0.95, Number, "candidates", "Probability to cover",
        "Keep candidates until they hold this much probability.", minimum=0, maximum=1, above_minimum=True)
    probes: tuple[Probe, ...] = _param(
        PROBES, Probes, "internals", "Probes", "What to read from inside the model.")
    layers: tuple[int, ...] | None = _param(
        None, Layers, "internals", "Layers",
        "The layers that the probes read, counted from 0. Left out, all of them.")
    lens_final_norm: bool = _param(
        True, Boolean, "internals", "Final norm in the lens",
        "Pass each layer through the model's final norm before the logit lens reads it.")
    ablate: tuple[Ablation, ...] = _param(
        (), Ablations, "internals", "Ablations", "Attention heads or MLPs to switch off.")
    # fmt: on

    @property
    def is_scoring(self) -> bool:
        return self.continuation is not None or self.continuation_token_ids is not None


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
        raise InvalidInput(" ".join(faults.values()), fields={name: [text] for name, text in faults.items()})
    return params


def params_as_request(params: Params) -> dict[str, Any]:
    """The JSON body that `parse_params` reads back as the same parameters."""
    body = {name: list(v) if isinstance(v, tuple) else v for name, v in vars(params).items()}
    if params.is_scoring:
        # A scored text records its own length here, which may be more than can be asked for.
        body["max_new_tokens"] = min(params.max_new_tokens, MAX_NEW_TOKENS)
    body["ablate"] = [
        {"layer": a.layer, **({"mlp": True} if a.mlp else {"head": a.head}), "from_position": a.from_position}
        for a in params.ablate
    ]
    return body


def _conflicts(params: Params) -> Iterable[tuple[str, str]]:
    if params.prompt == "":
        yield "prompt", "prompt must not be empty."
    if params.prompt is None and not params.is_scoring:
        yield "prompt", "prompt is required, unless a continuation is scored."
    if params.continuation == "":
        yield "continuation", "continuation must not be empty."
    if params.continuation is not None and params.continuation_token_ids is not None:
        yield "continuation_token_ids", "Give continuation or continuation_token_ids, not both."
    if params.min_k > params.max_k:
        yield "min_k", f"min_k must be at most max_k, {params.max_k}; found {params.min_k}."
