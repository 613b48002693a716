"""What Token Trail's clients may ask for: the site's own parameters, with tighter bounds."""

from dataclasses import replace
from functools import partial
from typing import Any

from inference.errors import InvalidInput
from inference.hub.prompt import PromptEncoder
from inference.params import FIELDS, ParamField, Params, Rule, parse_value
from traces.services.fields import Data, read_all, refuse_unknown, required

MAX_PROMPT_CHARACTERS = 1000
MAX_PROMPT_TOKENS = 256


def _field(name: str, default: Any, **changes: Any) -> ParamField:
    return ParamField(name, default, replace(FIELDS[name].rule, **changes))


_TOP_K = Rule(
    "integer",
    "candidates",
    "Alternatives",
    "How many of the likeliest tokens to list. It filters nothing.",
    1,
    10,
)
TRAIL_FIELDS = {
    field.name: field
    for field in (
        _field("prompt", None, help=f"The text to continue, of at most {MAX_PROMPT_TOKENS} tokens."),
        _field("model", "qwen2.5-0.5b", help="An alias from the catalog."),
        _field("max_new_tokens", 16, maximum=32),
        ParamField("top_k", 5, _TOP_K),
        _field("temperature", 0.0, maximum=2),
        _field("top_p", 1.0),
        _field("seed", None, help="Repeating a request with its seed repeats its tokens."),
    )
}


def parse_trail_request(data: Data) -> Params:
    """Every check that needs no model, so that a bad request is told so even while the model is down."""
    refuse_unknown(data, TRAIL_FIELDS)
    readers = (partial(_read, data, field) for field in TRAIL_FIELDS.values())
    values = dict(zip(TRAIL_FIELDS, read_all(*readers), strict=True))
    if not values["prompt"]:
        raise InvalidInput.of("prompt", "prompt must not be empty.")
    _check_length(len(values["prompt"]), MAX_PROMPT_CHARACTERS, "characters")
    top_k = values.pop("top_k")
    return Params(**values, min_k=top_k, max_k=top_k, use_chat_template=False, probes=())


def check_prompt_tokens(params: Params, encoder: PromptEncoder) -> None:
    _check_length(len(encoder.encode_prompt(params)), MAX_PROMPT_TOKENS, "tokens")


def _read(data: Data, field: ParamField) -> Any:
    value = required(data, "prompt") if field.name == "prompt" else data.get(field.name, field.default)
    return None if value is None and field.default is None else parse_value(field.name, field.rule, value)


def _check_length(length: int, limit: int, unit: str) -> None:
    if length > limit:
        message = f"prompt must have at most {limit:,} {unit}; found {length:,}."
        raise InvalidInput.of("prompt", message, code="prompt_too_long")
