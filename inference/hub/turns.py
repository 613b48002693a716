"""Where each message lies among a templated prompt's tokens. It knows no particular template.

The conversation is rendered a second time with a private-use character at each end of every message. If
that text is the real one once those are removed, they show where the messages are. What lies between is
the template's own: markers and role names, which belong to no turn, and built-in text such as a default
system message, the list of tools or a tool call.
"""

import bisect
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from tokenizers import Encoding

from inference.format.prefixes import shared_length
from inference.format.trace import Token, Turn
from inference.params.conversation import ROLES, Message, Role

# Message i lies between the characters FIRST_MARK + 2i and FIRST_MARK + 2i + 1.
FIRST_MARK = 0x100000
MARKS = re.compile("[\U00100000-\U00100fff]")
# The template's own text is built-in text from this many words on. "### Instruction:" is a marker.
BUILT_IN_WORDS = 3
# Lines of one word, such as "system\n", at the start of the template's own text.
HEADER_LINES = re.compile(r"(?:\s*\S+[ \t]*(?:\n|\Z))*\s*")


class Span(NamedTuple):
    """In characters."""

    start: int
    end: int


def find_turns(
    messages: Sequence[Message],
    render: Callable[[Sequence[Message]], str],
    tokenize: Callable[[str], Encoding],
    marker_ids: Collection[int],
) -> tuple[list[int], list[Turn]]:
    """The prompt's ids, and its turns in order."""
    text = render(messages)
    encoding = tokenize(text)
    ids, offsets = encoding.ids, [Span(*pair) for pair in encoding.offsets]
    starts, ends = [span.start for span in offsets], [span.end for span in offsets]
    turns: list[Turn] = []

    def add(role: Role, span: Span, index: int | None, reach: Span) -> None:
        """Take the tokens that overlap `span`, and those that lie wholly within `reach`."""
        first = min(bisect.bisect_right(ends, span.start), bisect.bisect_left(starts, reach.start))
        end = max(bisect.bisect_left(starts, span.end), bisect.bisect_right(ends, reach.end))
        if (first := max(first, turns[-1].end if turns else 0)) < end:
            turns.append(Turn(role, first, end, index))

    markers = [span for token_id, span in zip(ids, offsets, strict=True) if token_id in marker_ids]
    found = sorted((span, index) for index, span in _message_spans(messages, text, render).items())
    role: Role = "system"
    position = 0
    for span, index in [*found, (Span(len(text), len(text)), -1)]:
        reach = span if index < 0 else _with_own_spaces(span, messages[index].content, text)
        for run in _between_markers(Span(position, reach.start), markers):
            header = HEADER_LINES.match(text, run.start, run.end)
            body_start = header.end() if header else run.start
            role = next((name for name in ROLES if name in text[run.start : body_start].lower()), role)
            if len((body := text[body_start : run.end].rstrip()).split()) >= BUILT_IN_WORDS:
                add(role, built_in := Span(body_start, body_start + len(body)), None, built_in)
        if index >= 0:
            add(role := messages[index].role, span, index, reach)
        position = reach.end
    return ids, turns


def searched_turns(messages: Sequence[Message], tokens: Sequence[Token]) -> list[Turn]:
    """The turns of a prompt that a server rendered. Empty unless the messages fit it in one way only."""
    text = "".join(token.text for token in tokens)
    cores = {index: core for index, message in enumerate(messages) if (core := message.content.strip())}
    earliest = dict(_searched_spans(cores, text))
    backwards = {index: core[::-1] for index, core in reversed(cores.items())}
    latest = {
        index: Span(len(text) - span.end, len(text) - span.start)
        for index, span in _searched_spans(backwards, text[::-1])
    }
    if len(earliest) < len(cores) or earliest != latest:
        return []
    ends = list(itertools.accumulate(len(token.text) for token in tokens))
    turns: list[Turn] = []
    for index, span in earliest.items():
        # A character's first bytes have no text of their own.
        first = bisect.bisect_right(ends, span.start)
        while first and not tokens[first - 1].text:
            first -= 1
        first, end = max(first, turns[-1].end if turns else 0), bisect.bisect_left(ends, span.end) + 1
        if first < end:
            turns.append(Turn(messages[index].role, first, end, index))
    return turns


def moved_turns(turns: list[Turn], ids: Sequence[int], new_ids: Sequence[int]) -> list[Turn]:
    """The same turns among ids that differ in one stretch of the template's text, such as today's date.

    Empty if a message's own tokens differ.
    """
    if list(ids) == list(new_ids):
        return turns
    opening = shared_length(ids, new_ids)
    changed_end = len(ids) - shared_length(ids[opening:][::-1], new_ids[opening:][::-1])
    shift = len(new_ids) - len(ids)
    moved = []
    for turn in turns:
        if turn.start >= changed_end:
            moved.append(replace(turn, start=turn.start + shift, end=turn.end + shift))
        elif turn.end <= opening:
            moved.append(turn)
        elif turn.message is not None:
            return []
        elif turn.start <= opening and turn.end >= changed_end and turn.end + shift > turn.start:
            moved.append(replace(turn, end=turn.end + shift))
    return moved


def _message_spans(
    messages: Sequence[Message], text: str, render: Callable[[Sequence[Message]], str]
) -> dict[int, Span]:
    """Each message's content without the spaces around it, which a template may trim."""
    cores = {index: core for index, message in enumerate(messages) if (core := message.content.strip())}
    marked = list(messages)
    for index, core in cores.items():
        wrapped = chr(FIRST_MARK + 2 * index) + core + chr(FIRST_MARK + 2 * index + 1)
        marked[index] = replace(messages[index], content=messages[index].content.replace(core, wrapped, 1))
    marked_text = render(marked)
    if MARKS.sub("", marked_text) != text:
        # The template looks at how a message starts or ends, so the marks changed what it wrote.
        return dict(_searched_spans(cores, text))
    places = {
        ord(mark[0]) - FIRST_MARK: mark.start() - count
        for count, mark in enumerate(MARKS.finditer(marked_text))
    }
    spans = {}
    for index, core in cores.items():
        start, end = places.get(2 * index), places.get(2 * index + 1)
        # A template may keep only one end of a message: what follows "</think>", say.
        if start is None and end is not None:
            kept = shared_length(core[::-1], text[max(0, end - len(core)) : end][::-1])
            start = end - len(text[end - kept : end].lstrip())
        elif start is not None and end is None:
            end = start + shared_length(core, text[start : start + len(core)])
        if start is not None and end is not None and start < end:
            spans[index] = Span(start, end)
    return spans


def _searched_spans(cores: dict[int, str], text: str) -> Iterator[tuple[int, Span]]:
    position = 0
    for index, core in cores.items():
        if (start := text.find(core, position)) >= 0:
            position = start + len(core)
            yield index, Span(start, position)


def _with_own_spaces(span: Span, content: str, text: str) -> Span:
    before, after = content[: len(content) - len(content.lstrip())], content[len(content.rstrip()) :]
    return Span(
        span.start - len(before) * text.endswith(before, 0, span.start),
        span.end + len(after) * text.startswith(after, span.end),
    )


def _between_markers(gap: Span, markers: list[Span]) -> Iterator[Span]:
    position = gap.start
    for marker in markers[
        bisect.bisect_left(markers, (gap.start,)) : bisect.bisect_left(markers, (gap.end,))
    ]:
        yield Span(position, marker.start)
        position = marker.end
    yield Span(min(position, gap.end), gap.end)
