"""The word that a token is part of, and the words in which two prompts differ."""

import bisect
import difflib
import itertools
import re
from typing import NamedTuple

from msgspec import Struct

from inference.compare.alignment import Alignment, Layout
from inference.format.lazy import AnyTrace, from_index
from inference.format.prefixes import shared_length

# A letter or digit of a script that puts spaces between its words. `withinWord` in
# `static/js/pages/compare/sentences.js` has the same.
LETTER = r"[^\W_\u0e00-\u109f\u1780-\u17ff\u2e80-\U0010ffff]"
WORD_START, WORD_END = re.compile(f"{LETTER}*"), re.compile(f"{LETTER}*\\Z")
WORDS = re.compile(f"{LETTER}+|\\S")
# How far a word is followed on either side of a token, in characters or tokens.
REACH = 24
# Longer prompts are not marked.
MOST_PROMPT_TOKENS = 8192
MOST_PROMPT_CHARACTERS = 60_000
# `difflib` is slow on long texts, so a longer stretch between the first and last change is marked whole.
MOST_DIFFED_WORDS = 200


class InWord(NamedTuple):
    """A token's text, and the rest of its word on either side."""

    before: str
    text: str
    after: str


class Mark(Struct, frozen=True):
    """The tokens at positions `start` up to `end`, whose words the other trace lacks or has changed."""

    start: int
    end: int
    text: str


class _Word(NamedTuple):
    text: str
    start: int
    end: int


def in_word(side: Layout, steps: range, text: str) -> InWord:
    """`text` is what these steps spell. The steps of a prompt are negative."""
    start, end = (side.offsets[max(0, step)] for step in (steps.start, steps.stop))
    before, after = side.text[max(side.offsets[0], start - REACH) : start], side.text[end : end + REACH]
    if len(before) < REACH:
        # The word may begin in the prompt, or lie in it.
        position = side.prompt_length + min(0, steps.start)
        first = max(0, position - REACH)
        near = itertools.islice(from_index(side.trace.prompt_tokens, first), 2 * REACH + len(steps))
        texts = [" " if token.special else token.text for token in near]
        before = "".join(texts[: position - first]) + before
        after = "".join(texts[position - first + len(steps) :]) + after
    return InWord(
        _letters(WORD_END, before[-REACH:]) if _letters(WORD_START, text) else "",
        text,
        _letters(WORD_START, after[:REACH]) if _letters(WORD_END, text) else "",
    )


def _letters(pattern: re.Pattern[str], text: str) -> str:
    return found[0] if (found := pattern.search(text)) else ""


def changed_words(alignment: Alignment) -> tuple[list[Mark], list[Mark]] | None:
    """What each prompt has that the other lacks. None if they are unknown, very long or unrelated."""
    a, b = (_prompt_words(side.trace) for side in (alignment.a, alignment.b))
    if not a or not b:
        return None
    texts_a, texts_b = [word.text for word in a], [word.text for word in b]
    head = shared_length(texts_a, texts_b)
    tail = shared_length(texts_a[head:][::-1], texts_b[head:][::-1])
    middle_a, middle_b = texts_a[head : len(a) - tail], texts_b[head : len(b) - tail]
    changes = [(0, len(middle_a), 0, len(middle_b))]
    if max(len(middle_a), len(middle_b)) <= MOST_DIFFED_WORDS:
        matcher = difflib.SequenceMatcher(None, middle_a, middle_b, autojunk=False)
        changes = [(i, j, k, m) for tag, i, j, k, m in matcher.get_opcodes() if tag != "equal"]
    if 2 * (len(a) - sum(end - start for start, end, _, _ in changes)) < min(len(a), len(b)):
        return None
    return (
        [_mark(a[head + start : head + end]) for start, end, _, _ in changes if start < end],
        [_mark(b[head + start : head + end]) for _, _, start, end in changes if start < end],
    )


def _mark(words: list[_Word]) -> Mark:
    return Mark(words[0].start, words[-1].end, " ".join(word.text for word in words[:REACH]))


def _prompt_words(trace: AnyTrace) -> list[_Word]:
    """Of a conversation, only the words of its messages."""
    if len(trace.prompt_tokens) > MOST_PROMPT_TOKENS:
        return []
    texts = [" " if token.special else token.text for token in trace.prompt_tokens]
    text, ends = "".join(texts), list(itertools.accumulate(map(len, texts)))
    if len(text) > MOST_PROMPT_CHARACTERS:
        return []
    starts = [0, *ends]
    spans = [(turn.start, turn.end) for turn in trace.info.turns if turn.message is not None]
    words, reached = [], 0
    for start, end in spans or [(0, len(texts))]:
        # An imported archive may give any ranges.
        if not reached <= start < end <= len(texts):
            continue
        reached = end
        words += [
            _Word(
                found[0], bisect.bisect_right(ends, found.start()), bisect.bisect_left(ends, found.end()) + 1
            )
            for found in WORDS.finditer(text, starts[start], starts[end])
        ]
    return words
