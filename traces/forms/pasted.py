"""Paste a request: an OpenAI-style body as the form's values, and a list of what could not be used."""

import itertools
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError

from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.fields import Integer, describe_value
from inference.format.readers.request import SETTING_NAMES
from inference.params import FIELDS, MAX_BATCH, MAX_NEW_TOKENS
from inference.params.conversation import MAX_MESSAGES, parse_message
from traces.forms.fields import read_json

OUR_NAMES = {name: name for name in FIELDS} | {
    theirs: ours for ours, names in SETTING_NAMES.items() for theirs in names
}
# Where OpenAI's Python client and Ollama put further settings.
NESTED = ("extra_body", "options")
# These say how the answer is delivered, or what a trace does anyway.
NOT_NEEDED = frozenset(
    {"stream", "stream_options", "logprobs", "top_logprobs", "user", "store", "metadata", "keep_alive"}
    | {"add_generation_prompt", "continue_final_message"}
)
# OpenAI's defaults, which differ from this site's.
UNSTATED = {"temperature": 1.0, "top_p": 1.0}
CURL_BODY_FLAGS = ("-d", "--data", "--data-raw", "--data-binary", "--json")
# Splitting a command takes time that grows with the square of its longest word.
MAX_CURL_LENGTH = 100_000
MOST_NOTES = 20
SAMPLES = Integer(minimum=1, maximum=MAX_BATCH)


@dataclass
class Pasted:
    values: dict[str, Any] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def read_pasted(text: str, catalog: Catalog) -> Pasted:
    """`values` has the fields that the request states, under this site's names."""
    body = _body(text.lstrip("\ufeff").strip())
    for name in NESTED:
        body |= body.pop(name) if isinstance(body.get(name), dict) else {}
    body = {name: value for name, value in body.items() if value is not None}
    if "messages" not in body and "prompt" not in body:
        raise ValidationError('This has neither "messages" nor "prompt", so it is not the body of a request.')
    pasted = Pasted()
    for name, value in body.items():
        try:
            pasted.values |= _read_field(name, value, catalog, pasted)
        except InvalidInput as error:
            pasted.unused.append(error.message)
    if "messages" in body and pasted.values.pop("prompt", None):
        pasted.unused.append("prompt: the messages take its place.")
    if "messages" not in body and "system_prompt" not in body:
        # A completion's prompt is the very text that the model reads.
        pasted.values.setdefault("use_chat_template", False)
    if unstated := [name for name in UNSTATED if name not in pasted.values]:
        pasted.values = UNSTATED | pasted.values
        pasted.remarks.append(f"Set to 1, which is OpenAI’s default: {' and '.join(unstated)}.")
    if skipped := [name for name in body if name in NOT_NEEDED]:
        pasted.remarks.append(f"Not needed here: {', '.join(skipped)}.")
    if pasted.unused[MOST_NOTES:]:
        pasted.unused[MOST_NOTES:] = [f"And {len(pasted.unused) - MOST_NOTES:,} more."]
    return pasted


def _body(text: str) -> dict[str, Any]:
    if not text:
        raise ValidationError("Paste the JSON body of a request, or a curl command that sends one.")
    body = read_json(_curl_body(text) if text.startswith("curl") else text)
    if not isinstance(body, dict | list):
        raise ValidationError(f"A request is a JSON object; found {describe_value(body)}.")
    return body if isinstance(body, dict) else {"messages": body}


def _curl_body(command: str) -> str:
    if len(command) > MAX_CURL_LENGTH:
        raise ValidationError(
            f"This command has more than {MAX_CURL_LENGTH:,} characters. Paste its body alone."
        )
    try:
        words = shlex.split(command)
    except ValueError:
        raise ValidationError("This curl command is cut short: a quote is left open.") from None
    bodies = [body for flag, body in itertools.pairwise(words) if flag in CURL_BODY_FLAGS]
    if not bodies or bodies[0].startswith("@"):
        raise ValidationError("This curl command does not hold its body. Paste the JSON itself.")
    return bodies[0]


def _read_field(name: str, value: Any, catalog: Catalog, pasted: Pasted) -> dict[str, Any]:
    ours = OUR_NAMES.get(name)
    if name in NOT_NEEDED or (name, value) == ("tool_choice", "auto"):
        return {}
    if name == "n":
        return {"samples": SAMPLES.parse(name, value)}
    if ours is None:
        raise InvalidInput(f"{describe_value(name)}: this site has no such setting.")
    if ours == "model":
        return {"model": _alias(value, catalog)}
    if ours == "messages" and isinstance(value, list) and len(value) <= MAX_MESSAGES:
        return {"messages": list(_usable_messages(value, pasted.unused))}
    if ours in ("sample_top_k", "seed", "max_new_tokens") and value == -1:
        # Servers write -1 for a setting that is off.
        return {}
    if ours == "max_new_tokens" and type(value) is int and value > MAX_NEW_TOKENS:
        pasted.unused.append(
            f"{name} is {describe_value(value)}; {MAX_NEW_TOKENS} is the most, and was taken."
        )
        value = MAX_NEW_TOKENS
    return {ours: FIELDS[ours].rule.parse(name, value)}


def _alias(name: object, catalog: Catalog) -> str:
    for alias, entry in catalog.entries.items():
        known = (alias, entry.repository, entry.repository.rpartition("/")[2])
        if str(name).lower() in map(str.lower, known):
            return alias
    raise InvalidInput(f"model: this site has no {describe_value(name)}. Choose one of its own below.")


def _usable_messages(messages: list[Any], unused: list[str]) -> Iterator[object]:
    """A picture is left out of its message, and a message that is still at fault out of the list."""
    for index, message in enumerate(messages):
        if isinstance(message, dict) and isinstance(parts := message.get("content"), list):
            kinds = [part.get("type") if isinstance(part, dict) else None for part in parts]
            unused += [
                f"messages[{index}] has a part of type {describe_value(kind)}. Only its text was taken."
                for kind in kinds
                if kind != "text"
            ]
            texts = [part for part, kind in zip(parts, kinds, strict=True) if kind == "text"]
            message = message | {"content": texts}
        try:
            yield parse_message(f"messages[{index}]", message)
        except InvalidInput as error:
            unused.append(f"{error.message} That message was left out.")
