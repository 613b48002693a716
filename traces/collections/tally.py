"""The teacher's tally: how many of a class's traces gave each answer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from traces.collections.showing import Displayed
from traces.models import Status, TraceRow

LISTED_ANSWERS = 8
# A number keeps its sign and separators, and a word its apostrophes and hyphens.
WORD = re.compile(r"[-−]?\d+(?:[.,:/]\d+)*(?!\w)|\w[^\s.,;:!?\"“”()\[\]*。、，！？]*")


@dataclass(frozen=True)
class Count:
    answer: str
    count: int
    names: list[str]


@dataclass(frozen=True)
class Counts:
    """The commonest answers first. `others` counts the traces whose answers are not listed."""

    heading: str
    listed: list[Count]
    others: int


@dataclass(frozen=True)
class Tally:
    """`left_out` counts the contributions that are unfinished, failed or withheld."""

    total: int
    left_out: int
    tables: list[Counts]


def tally_of(contributions: Sequence[Displayed]) -> Tally | None:
    """By first word, since longer samples seldom agree, and by whole answer where that says more."""
    answers, is_any_cut = [], False
    for each in contributions:
        for row, preview in each.subjects[:1]:
            if preview and isinstance(row, TraceRow) and row.status == Status.DONE:
                text = "".join(step.text for step in preview.steps if not step.special)
                answers.append((" ".join(text.split()), each.shown.student_name))
                is_any_cut |= preview.are_steps_cut
    if not answers:
        return None
    by_word = _counts("First word of the answer", ((_first_word(text), name) for text, name in answers))
    whole = _counts("Whole answer", answers)
    # Two answers that were cut short may differ further on.
    splits_more = [one.count for one in whole.listed] != [one.count for one in by_word.listed]
    says_more = splits_more and whole.listed[0].count > 1 and not is_any_cut
    return Tally(
        len(answers), len(contributions) - len(answers), [by_word, whole] if says_more else [by_word]
    )


def _first_word(text: str) -> str:
    word = WORD.search(text)
    return word[0] if word else text


def _counts(heading: str, answers: Iterable[tuple[str, str | None]]) -> Counts:
    givers: dict[str, list[str | None]] = defaultdict(list)
    for answer, name in answers:
        givers[answer].append(name)
    counts = [
        Count(text, len(names), [*dict.fromkeys(filter(None, names))]) for text, names in givers.items()
    ]
    counts.sort(key=lambda one: -one.count)
    return Counts(heading, counts[:LISTED_ANSWERS], sum(one.count for one in counts[LISTED_ANSWERS:]))
