"""Which of an answer's text its schema dictated. It follows bytes, so it needs no model or tokenizer.

A token is dictated if the schema left no choice at any of its bytes. Whitespace outside strings is none.
"""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from inference.format.trace import Choice, Distribution, Token, Trace
from inference.params.grammar import byte_matcher, loose_grammar_of
from inference.params.response_format import schema_of

WHITESPACE = sum(1 << byte for byte in b" \t\n\r")
ALL_BYTES = 2**256 - 1
QUOTE, BACKSLASH = b'"\\'
# An imported schema has passed no check of cost. Real ones take about a hundredth of this.
SECONDS_PER_STEP, SECONDS_TO_START = 0.002, 0.5
SECONDS_PER_FILE = 1
UNMARKED = "Following the schema took too long, so some text that it dictated is not marked as such."
# What some servers let a model write before the JSON.
_PREAMBLE = re.compile(r"(?s)\s*(<think>.*?</think>)?\s*(```(json)?)?")
# A piece of the code fence that llama.cpp's grammar may put around the JSON.
_FENCE = re.compile(r"\s*`+(json)?\s*|json\s*")


class Dictation:
    """Follows one answer, from its first byte."""

    def __init__(self, grammar: str) -> None:
        self._matcher = byte_matcher(grammar)
        self._is_in_string = self._is_escaped = False

    @property
    def is_lost(self) -> bool:
        """The text has left the schema."""
        return self._matcher.is_error()

    def allows(self, raw: bytes) -> bool:
        """`raw` is empty for the end of the answer."""
        return self._matcher.validate_tokens(list(raw)) == len(raw) if raw else self._matcher.is_accepting()

    def follow(self, raw: bytes) -> bool:
        """Take the next token's bytes, and say whether they were dictated."""
        is_dictated = bool(raw) or (self.allows(raw) and self._has_no_choice())
        for byte in raw:
            is_dictated = is_dictated and self._has_no_choice()
            if not self._matcher.consume_token(byte):
                return False
            self._is_in_string ^= byte == QUOTE and not self._is_escaped
            self._is_escaped = byte == BACKSLASH and not self._is_escaped
        return is_dictated

    def _has_no_choice(self) -> bool:
        legal = int.from_bytes(self._matcher.compute_bitmask(), "little") & ALL_BYTES
        options = legal if self._is_in_string else legal & ~WHITESPACE
        return options.bit_count() + self._matcher.is_accepting() <= 1


@dataclass
class Allowance:
    """The processor time that is left for following schemas. All the answers of one file share it."""

    seconds: float = SECONDS_PER_FILE


def with_dictation(
    trace: Trace, response_format: Mapping[str, Any] | None, allowance: Allowance | None = None
) -> Trace:
    """A server's answer with `dictated` and `wanted`, as far as its text follows the schema."""
    if response_format is None:
        return trace
    allowance = allowance or Allowance(SECONDS_TO_START + SECONDS_PER_STEP * len(trace.steps))
    deadline = time.thread_time() + allowance.seconds
    if allowance.seconds > 0 and (grammar := loose_grammar_of(schema_of(response_format))):
        trace = _marked(trace, Dictation(grammar), deadline)
    allowance.seconds = deadline - time.thread_time()
    if allowance.seconds > 0:
        return trace
    return replace(trace, info=replace(trace.info, warnings=[*trace.info.warnings, UNMARKED]))


def _marked(trace: Trace, dictation: Dictation, deadline: float) -> Trace:
    steps = list(trace.steps)
    choices = (trace.candidates or [])[len(trace.prompt_tokens) :] or [Choice()] * len(steps)
    first = opening = _first_step(trace)
    while opening > trace.info.reasoning_steps and _FENCE.fullmatch(steps[opening - 1].text):
        opening -= 1
        steps[opening] = replace(steps[opening], dictated=True)
    for index in range(first, len(steps)):
        step, listed = steps[index], choices[index].reported or choices[index].raw
        raw = b"" if step.special else _bytes_of(step)
        if dictation.is_lost or time.thread_time() > deadline:
            break
        if (raw or step.special) and dictation.allows(raw):
            wanted = _wanted(dictation, step, listed)
            steps[index] = replace(step, dictated=dictation.follow(raw), wanted=wanted)
        elif opening < first and dictation.allows(b"") and _FENCE.fullmatch(step.text):
            steps[index] = replace(step, dictated=True)
        elif raw:
            break
    return replace(trace, steps=steps)


def _first_step(trace: Trace) -> int:
    """Past the reasoning and an opening code fence."""
    first = trace.info.reasoning_steps
    preamble = _PREAMBLE.match("".join(step.text for step in trace.steps[first:]))
    left = preamble.end() if preamble and preamble[0].strip() else 0
    while left > 0 and len(trace.steps[first].text) <= left:
        left -= len(trace.steps[first].text)
        first += 1
    return first


def _bytes_of(token: Token) -> bytes:
    return bytes.fromhex(token.bytes) if token.bytes else token.token.encode(errors="replace")


def _wanted(dictation: Dictation, step: Token, listed: Distribution | None) -> str | None:
    """The likeliest candidate, if it was illegal. Some servers list only legal ones."""
    if listed is None or not listed.tokens or step.rank == 1 or not (top := listed.tokens[0]):
        return None
    raw = bytes.fromhex(listed.bytes[0]) if 0 in listed.bytes else top.encode(errors="replace")
    # A list does not say which token ends the answer, so where it may end, nothing is known to be illegal.
    return None if dictation.allows(raw) or dictation.allows(b"") else top
