"""A model's reply, apart from the reasoning before it. `lib/passages.js` knows the same markers."""

import itertools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from inference.format.trace import Token, Trace

# What opens a model's reasoning, and what closes it.
REASONING_MARKERS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}
_OPENING = f"(?:{'|'.join(map(re.escape, REASONING_MARKERS))})"
_OPENS = re.compile(rf"\s*{_OPENING}")
# In a prompt, a marker in the middle of a sentence is only mentioned, as in "Reason inside <think> tags".
_OPENS_IN_PROMPT = re.compile(rf"(?:^|[>\]])\s?{_OPENING}|{_OPENING}\s*\Z", re.MULTILINE)
_CLOSES = re.compile("|".join(map(re.escape, REASONING_MARKERS.values())))
# How far back a prompt is searched for reasoning that it has begun.
PREFILL_TOKENS = 8192


@dataclass(frozen=True)
class Reply:
    """`pieces` has what each step adds to the reply: nothing, for reasoning and for special tokens."""

    pieces: list[str]
    # The steps that end in the first bytes of a character, which a later step completes.
    partial: frozenset[int] = frozenset()

    @cached_property
    def text(self) -> str:
        """Empty if the steps were cut off inside their reasoning."""
        return "".join(self.pieces)

    @cached_property
    def offsets(self) -> list[int]:
        """Where each step starts in `text`, and where the last ends."""
        return list(itertools.accumulate(map(len, self.pieces), initial=0))

    def steps_of(self, start: int, end: int) -> range:
        """The steps that overlap these characters of `text`, with any that hold only a part of one."""
        first = bisect_right(self.offsets, start) - 1
        while first - 1 in self.partial and self.offsets[first] == start:
            first -= 1
        return range(first, min(bisect_left(self.offsets, end), len(self.pieces)))


def reply_start(text: str, prompt_end: str = "") -> int | None:
    """Where the reply starts in what a model wrote, or None if that was cut off inside its reasoning.

    A template or a prefill may have opened the reasoning: in `prompt_end`, or unseen on a server.
    """
    if closing := _CLOSES.search(text):
        return closing.end()
    is_open = _OPENS.match(text) or _OPENS_IN_PROMPT.search(_CLOSES.split(prompt_end)[-1])
    return None if is_open else 0


def reply_in(
    steps: Sequence[Token], prompt_end: str = "", reasoning_steps: int = 0, stops: Sequence[str] = ()
) -> Reply:
    """It ends before the one of `stops` that the last step completes, as an application's would.

    `reasoning_steps` is how many of the first steps a server gave as reasoning, without markers.
    """
    spelled = list(map(_spelled, steps))
    text, starts = "".join(spelled), list(itertools.accumulate(map(len, spelled), initial=0))
    start = reply_start(text, prompt_end)
    if not start and reasoning_steps:
        start = starts[min(reasoning_steps, len(steps))]
    if start is None or not steps:
        return Reply([""] * len(steps))
    found = (text.find(stop, max(0, starts[-2] - len(stop) + 1)) for stop in stops)
    end = min((at for at in found if at >= 0), default=len(text))
    pieces = [
        "" if step.special else step.text[max(0, start - at) : max(0, end - at)]
        for step, at in zip(steps, starts, strict=False)
    ]
    # In UTF-8, the bytes from 80 to bf continue a character.
    continued = (place - 1 for place, step in enumerate(steps) if place and (step.bytes or "0")[0] in "89ab")
    return Reply(pieces, frozenset([*continued, *(place for place, one in enumerate(spelled) if not one)]))


def reply_of(trace: Trace) -> Reply:
    info = trace.info
    stops = info.params.stop if info.params and info.finish_reason == "stop" else ()
    return reply_in(trace.steps, prompt_end_of(trace), info.reasoning_steps, stops)


def prompt_end_of(trace: Trace) -> str:
    """Enough of the prompt's end to tell whether it leaves the reasoning open."""
    if trace.prompt_tokens:
        return last_turn(trace.prompt_tokens)
    params = trace.info.params
    last = params.messages[-1] if params and params.messages else None
    return trace.info.rendered_prompt or (last.content if last and last.role == "assistant" else "")


def last_turn(prompt: Sequence[Token]) -> str:
    """What follows the template's last special token, and so belongs to the reply that is being written."""
    backwards = reversed(prompt[-PREFILL_TOKENS:])
    turn = itertools.takewhile(lambda one: not one.special or is_reasoning_marker(one.token), backwards)
    return "".join(map(_spelled, reversed(list(turn))))


def is_reasoning_marker(text: str) -> bool:
    return bool(_OPENS.match(text) or _CLOSES.match(text))


def _spelled(token: Token) -> str:
    """Some tokenizers make the markers special tokens."""
    return token.token if token.special else token.text
