"""The text of a card: the answer, after only as much of the prompt as a person wrote."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from django.utils.html import format_html
from django.utils.safestring import SafeString

from inference.format.trace import Token
from traces.render.text import Run, printable, runs, runs_html

# What a chat template writes between its markers, before a message. A card is drawn from the last few
# tokens alone, and from those that release 1.0.0 stored, so it cannot go by `Info.turns`.
_ROLE_HEADER = re.compile(r"\A\s*(?:(?:system|user|assistant|model|tool)(?:\n|\Z))?\s*")


def card_html(
    prompt_tokens: Sequence[Token], steps: Sequence[Token], is_prompt_cut: bool, title: str
) -> SafeString:
    message, ellipsis, running_on = _opening(prompt_tokens, is_prompt_cut, title)
    line = message and format_html('<span class="card-message" dir="auto">{}</span>', message)
    return format_html("{}{}{}", line, ellipsis, runs_html(running_on, _written(steps)))


def card_runs(
    prompt_tokens: Sequence[Token], steps: Sequence[Token], is_prompt_cut: bool, title: str
) -> list[Run]:
    """The same text for a link's picture, where a prompt has no colour."""
    message, ellipsis, running_on = _opening(prompt_tokens, is_prompt_cut, title)
    lead = [*(f" {word}" for word in message.split()), "\n"] if message else [ellipsis]
    return [
        *(Run(0, 0, text, None, is_prompt=True, is_special=False, is_forced=False) for text in lead),
        *(replace(run, level=None) if run.is_prompt else run for run in runs(running_on, _written(steps))),
    ]


def _written(steps: Sequence[Token]) -> list[Token]:
    """Without markers, such as the one that ends a reply."""
    return [token for token in steps if not token.special]


def _without_header(stretch: list[Token]) -> list[Token]:
    """A reply that the user began follows its role's name."""
    text = "".join(token.text for token in stretch)
    header = text[: len(text) - len(_ROLE_HEADER.sub("", text))]
    ends = itertools.accumulate(len(token.text) for token in stretch)
    return [
        token for token, end in zip(stretch, ends, strict=True) if end > len(header) or not header.strip()
    ]


def _opening(prompt_tokens: Sequence[Token], is_cut: bool, title: str) -> tuple[str, str, list[Token]]:
    """A line for the last message, or else an ellipsis and the tokens that run on into the steps.

    A prompt that ends in a template's markers gives its last message, unless that is the title.
    """
    groups = itertools.groupby(prompt_tokens, lambda token: token.special)
    stretches = [[] if is_special else list(tokens) for is_special, tokens in groups]
    texts = [_ROLE_HEADER.sub("", "".join(token.text for token in stretch)).rstrip() for stretch in stretches]
    last = max((place for place, text in enumerate(texts) if text), default=None)
    ellipsis = "…" if is_cut and last == 0 else ""
    if last is not None and last + 1 == len(stretches):
        return "", ellipsis, _without_header(stretches[last]) if last else stretches[last]
    if last is None or texts[last] == title:
        return "", "", []
    return ellipsis + printable(texts[last]), "", []
