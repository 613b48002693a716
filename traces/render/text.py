"""The running text of a trace, as `static/js/lib/tokens.js` draws it."""

import bisect
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.html import escape
from django.utils.safestring import SafeString

from inference.format.trace import Token
from traces.render.blocks import Block
from traces.render.heat import level_of

REPLACEMENT = "\ufffd"
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A short word in an alphabet that is written left to right, with the space that leads it.
_WORD = re.compile(" [!-\u058f]{1,20}")
# Scripts whose letters join or run right to left, combining marks, and the parts of a composed emoji.
_JOINING = re.compile(
    "[\u0300-\u036f\u0590-\u1cff\u200c\u200d\ua800-\uabff\ufb1d-\ufeff\U0001f1e6-\U0001f1ff\U0001f3fb-\U0001f3ff]"
)
_WHITESPACE = str.maketrans(" \n\t", "␣↵⇥")


@dataclass(frozen=True)
class Run:
    """Tokens `first` to `last`, drawn as one, in the colour of the least likely. Dictated text has none."""

    first: int
    last: int
    text: str
    level: int | None
    is_prompt: bool
    is_special: bool
    is_forced: bool
    is_dictated: bool = False
    # The schema ruled out the model's first choice.
    is_overruled: bool = False


def runs(prompt_tokens: Sequence[Token], steps: Sequence[Token]) -> list[Run]:
    """Tokens with no text yet are joined to the token that completes their character."""
    tokens = [*prompt_tokens, *steps]
    found: list[Run] = []
    first = 0
    for last, token in enumerate(tokens):
        if token.text or token.special or last + 1 == len(tokens) or tokens[last + 1].special:
            parts = tokens[first : last + 1]
            chosen = [part for part in parts if not part.dictated]
            level = level_of(min((p.logprob for p in chosen if p.logprob is not None), default=None))
            is_prompt, is_forced = last < len(prompt_tokens), any(part.forced for part in parts)
            marks = is_prompt, token.special, is_forced, not chosen, any(part.wanted for part in parts)
            found.append(Run(first, last, _text_of(parts), level, *marks))
            first = last + 1
    return found


def runs_html(
    prompt_tokens: Sequence[Token],
    steps: Sequence[Token],
    blocks: Sequence[Block] = (),
    start: int | None = 0,
) -> SafeString:
    """`start` is the position of the first of these tokens, as `blocks` count."""
    found = runs(prompt_tokens, steps)
    if not blocks:
        return SafeString("".join(map(_span, found)))
    starts = [block.start - (start or 0) for block in blocks]
    grouped = itertools.groupby(found, lambda run: bisect.bisect_right(starts, run.last) - 1)
    return SafeString("".join(_block(blocks[place], "".join(map(_span, held))) for place, held in grouped))


def printable(text: str) -> str:
    """Control characters as their pictures, line breaks and tabs aside."""
    return _CONTROLS.sub(lambda match: _picture(ord(match[0])), text.replace(REPLACEMENT, "⟨?⟩"))


def label(token: str) -> str:
    return printable(token.translate(_WHITESPACE))


def _text_of(parts: Sequence[Token]) -> str:
    text = parts[-1].token if parts[-1].special else parts[-1].text
    spelled = bytes.fromhex("".join(part.bytes or "" for part in parts)).hex(" ")
    if spelled and (not text or REPLACEMENT in text):
        return f"⟨{spelled}⟩"
    return printable(text) or "∅"


def _picture(code: int) -> str:
    return chr(0x2400 + code) if code < 0x20 else f"⟨U+{code:04X}⟩"


def _block(block: Block, spans: str) -> str:
    name = "Built in" if block.is_folded and block.role else escape((block.role or "").capitalize())
    return (
        f'<div class="turn{" is-folded" * block.is_folded}"><div class="turn-role">{name}</div>'
        f'<div class="turn-text">{spans}</div></div>'
    )


def _span(run: Run) -> str:
    kinds = {
        "is-prompt": run.is_prompt,
        "is-special": run.is_special,
        "is-forced": run.is_forced,
        "is-overruled": run.is_overruled,
        "is-joined": _JOINING.search(run.text),
    }
    swatch = "dictated" if run.is_dictated else "unknown" if run.level is None else f"heat-{run.level}"
    classes = " ".join(["token", swatch, *(name for name, holds in kinds.items() if holds)])
    text = escape(run.text).replace("\n", '<i class="line-end"></i>\n')
    return f'{"<wbr>" if _WORD.fullmatch(run.text) else ""}<span class="{classes}">{text}</span>'
