"""A model's reply, apart from the reasoning before it. `lib/passages.js` knows the same markers."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from inference.format.trace import Token, Trace

_OPENING = r"(?:<think(?:ing)?>|\[THINK\])"
_OPENS = re.compile(rf"\s*{_OPENING}")
_ENDS_IN_OPENING = re.compile(rf"{_OPENING}\s*$")
_CLOSES = re.compile(r"</think(?:ing)?>|\[/THINK\]")
# More tokens than any tokenizer takes for an opening marker and the space after it.
MARKER_TOKENS = 12


class Reply(NamedTuple):
    """`pieces` has what each step adds to the reply: nothing, for reasoning and for special tokens."""

    pieces: list[str]

    @property
    def text(self) -> str:
        """Empty if the steps were cut off inside their reasoning."""
        return "".join(self.pieces)

    def steps_of(self, start: int, end: int) -> range:
        """The steps that overlap these characters of `text`."""
        ends = itertools.accumulate(map(len, self.pieces))
        steps = [
            step
            for step, (piece, reached) in enumerate(zip(self.pieces, ends, strict=True))
            if reached > start and reached - len(piece) < end
        ]
        return range(steps[0], steps[-1] + 1) if steps else range(0)


def reply_start(text: str, prompt_end: str = "") -> int | None:
    """Where the reply starts in what a model wrote, or None if that was cut off inside its reasoning.

    A chat template may have opened the reasoning, in `prompt_end` or on a server, where it cannot be seen.
    """
    if closing := _CLOSES.search(text):
        return closing.end()
    return None if _OPENS.match(text) or _ENDS_IN_OPENING.search(prompt_end) else 0


def reply_in(steps: Sequence[Token], prompt_end: str = "", reasoning_steps: int = 0) -> Reply:
    """`reasoning_steps` is how many of the first steps a server gave as reasoning, without markers."""
    spelled = list(map(_spelled, steps))
    start = reply_start("".join(spelled), prompt_end)
    if not start and reasoning_steps:
        start = sum(map(len, spelled[:reasoning_steps]))
    if start is None:
        return Reply([""] * len(steps))
    starts = itertools.accumulate(map(len, spelled), initial=0)
    return Reply(
        ["" if s.special else s.text[max(0, start - at) :] for s, at in zip(steps, starts, strict=False)]
    )


def reply_of(trace: Trace) -> Reply:
    return reply_in(trace.steps, prompt_end_of(trace), trace.info.reasoning_steps)


def prompt_end_of(trace: Trace) -> str:
    """Enough of the prompt's end to tell whether it opens the reasoning."""
    return "".join(map(_spelled, trace.prompt_tokens[-MARKER_TOKENS:])) or trace.info.rendered_prompt or ""


def _spelled(token: Token) -> str:
    """Some tokenizers make the markers special tokens."""
    return token.token if token.special else token.text
