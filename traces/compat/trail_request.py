"""What Token Trail's clients may ask for: the site's own parameters, with tighter bounds."""

from dataclasses import replace
from functools import partial
from typing import Any

from inference.errors import InvalidInput
from inference.fields import Data, Field, Integer, Schema, Text, by_name, read_all, refuse_unknown
from inference.hub.prompt import PromptEncoder
from inference.params import FIELDS, Params

MAX_PROMPT_CHARACTERS = 1000
MAX_PROMPT_TOKENS = 256


class _Prompt(Text):
    """Its length is checked last, as that has an error code of its own."""

    def schema(self) -> Schema:
        return super().schema() | {"maxLength": MAX_PROMPT_CHARACTERS}


def _field(name: str, default: Any, **changes: Any) -> Field:
    return Field(name, replace(FIELDS[name].rule, **changes), default)


TRAIL_FIELDS = by_name(
    Field(
        "prompt", _Prompt(f"The text to continue, of at most {MAX_PROMPT_TOKENS} tokens.", may_be_empty=False)
    ),
    _field("model", "qwen2.5-0.5b", help="An alias from the catalog."),
    _field("max_new_tokens", 16, maximum=32),
    Field(
        "top_k",
        Integer("How many of the likeliest tokens to list. It filters nothing.", minimum=1, maximum=10),
        5,
    ),
    _field("temperature", 0.0, maximum=2),
    _field("top_p", 1.0),
    _field("seed", None, help="Repeating a request with its seed repeats its tokens."),
)


def parse_trail_request(data: Data) -> Params:
    """Every check that needs no model, so that a bad request is told so even while the model is down."""
    refuse_unknown(data, TRAIL_FIELDS)
    readers = (partial(field.read, data) for field in TRAIL_FIELDS.values())
    values = dict(zip(TRAIL_FIELDS, read_all(*readers), strict=True))
    _check_length(len(values["prompt"]), MAX_PROMPT_CHARACTERS, "characters")
    top_k = values.pop("top_k")
    return Params(**values, min_k=top_k, max_k=top_k, use_chat_template=False, probes=())


def check_prompt_tokens(params: Params, encoder: PromptEncoder) -> None:
    _check_length(len(encoder.encode_prompt(params)), MAX_PROMPT_TOKENS, "tokens")


def _check_length(length: int, limit: int, unit: str) -> None:
    if length > limit:
        message = f"prompt must have at most {limit:,} {unit}; found {length:,}."
        raise InvalidInput.of("prompt", message, code="prompt_too_long")
