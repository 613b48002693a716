"""The text of a gallery card: the answer, after only as much of the prompt as a person wrote."""

import itertools
import re
from collections.abc import Sequence

from django.utils.html import format_html
from django.utils.safestring import SafeString

from inference.format.trace import Token
from traces.rendering.text import printable, runs_html

# What a chat template writes between its markers, before a message. A card is drawn from the last few
# tokens alone, and from those that release 1.0.0 stored, so it cannot go by `Info.turns`.
_ROLE_HEADER = re.compile(r"\A\s*(?:(?:system|user|assistant|model|tool)(?:\n|\Z))?\s*")


def card_html(
    prompt_tokens: Sequence[Token], steps: Sequence[Token], is_prompt_cut: bool, title: str
) -> SafeString:
    """A prompt that ends in a template's markers gives its last message, unless that is the title."""
    groups = itertools.groupby(prompt_tokens, lambda token: token.special)
    stretches = [[] if is_special else list(tokens) for is_special, tokens in groups]
    texts = [_ROLE_HEADER.sub("", "".join(token.text for token in stretch)).rstrip() for stretch in stretches]
    last = max((place for place, text in enumerate(texts) if text), default=None)
    ellipsis = "…" if is_prompt_cut and last == 0 else ""
    if last is not None and last + 1 == len(stretches):
        return format_html("{}{}", ellipsis, runs_html(stretches[last], steps))
    if last is None or texts[last] == title:
        return runs_html([], steps)
    message = ellipsis + printable(texts[last])
    return format_html('<span class="card-message" dir="auto">{}</span>{}', message, runs_html([], steps))
