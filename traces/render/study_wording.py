"""A study's prompts in a line: its default title, and the wording that sets each variant apart."""

import json
import re
from dataclasses import dataclass
from typing import Any

from inference.format.prefixes import shared_length
from inference.params import FIELDS, Params
from inference.studies.definition import Definition, Variant
from inference.studies.placeholders import PLACEHOLDER
from traces.render.facts import counted, default_title

WORDING_CHARACTERS = 160
# Of a long prompt, this much is shown before the first difference.
LEAD_CHARACTERS = 40
SETTING_CHARACTERS = 60
SHOWN_AS_TEXT = ("name", "prompt", "messages")


@dataclass(frozen=True)
class Wording:
    """Each of `parts` is a text and whether it names a column. `settings` are those that differ."""

    name: str
    parts: list[tuple[str, bool]]
    settings: list[str]


def default_study_title(definition: Definition, case_count: int) -> str:
    """The question that the first prompt asks, or else its start, with each column's name in brackets."""
    params, cases = definition.variants[0].params, counted(case_count, "case")
    text = params.last_prompt or params.continuation or ""
    if not any(map(str.isalpha, PLACEHOLDER.sub("", text))):
        return f"A study of {cases}"
    sentences = re.split(r"(?<=[.!?])\s+|\n", text)
    questions = [one for one in sentences if one.rstrip().endswith("?") and not PLACEHOLDER.search(one)]
    line = questions[-1] if questions else PLACEHOLDER.sub(lambda found: f"[{found[1].strip()}]", text)
    return f"{default_title(Params(prompt=line))} ({cases})"


def wordings(definition: Definition) -> list[Wording]:
    texts = [_text_of(variant) for variant in definition.variants]
    requests = [variant.as_request() for variant in definition.variants]
    names = dict.fromkeys(name for request in requests for name in request if name not in SHOWN_AS_TEXT)
    differing = [name for name in names if any(one.get(name) != requests[0].get(name) for one in requests)]
    return [
        Wording(
            variant.name,
            [(part, bool(place % 2)) for place, part in enumerate(PLACEHOLDER.split(_excerpt(text, texts)))],
            [_setting(name, request.get(name, FIELDS[name].default)) for name in differing],
        )
        for variant, text, request in zip(definition.variants, texts, requests, strict=True)
    ]


def _text_of(variant: Variant) -> str:
    messages = variant.params.messages
    text = "\n".join(message.content for message in messages) if messages else variant.params.prompt or ""
    return text.replace("\n", " ↵ ")


def _excerpt(text: str, texts: list[str]) -> str:
    """Of a long text, the part where it leaves the most similar other one, or else its end."""
    if len(text) <= WORDING_CHARACTERS:
        return text
    shared = max((shared_length(text, other) for other in texts if other != text), default=len(text))
    start = max(0, min(shared - LEAD_CHARACTERS, len(text) - WORDING_CHARACTERS))
    end = start + WORDING_CHARACTERS
    return f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"


def _setting(name: str, value: Any) -> str:
    unset = "automatic" if FIELDS[name].rule.kind == "boolean" else "none"
    text = value if isinstance(value, str) else unset if value is None else json.dumps(value, default=dict)
    shown = text if len(text) <= SETTING_CHARACTERS else f"{text[:SETTING_CHARACTERS]}…"
    return f"{FIELDS[name].rule.label or name}: {shown}"
