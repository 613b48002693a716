"""How the likelihood of a shared text changed between two traces, and where it changed most. No torch."""

import heapq
import itertools
from dataclasses import dataclass

from msgspec import Struct

from inference.compare.alignment import Alignment, Stretch

# In nats. Reading a text in one pass and a token at a time differ by less, through rounding.
NOTICEABLE = 0.005
LISTED = 5


class Change(Struct, frozen=True):
    """A stretch of text: its steps in each trace, as start and end, and its log-probability there."""

    text: str
    steps_a: tuple[int, int]
    steps_b: tuple[int, int]
    logprob_a: float | None
    logprob_b: float | None

    @classmethod
    def over(cls, alignment: Alignment, stretch: Stretch) -> "Change":
        text, a, b = stretch
        return cls(
            text, (a.start, a.stop), (b.start, b.stop), alignment.a.logprob_of(a), alignment.b.logprob_of(b)
        )

    @property
    def difference(self) -> float | None:
        return None if self.logprob_a is None or self.logprob_b is None else self.logprob_b - self.logprob_a


@dataclass(frozen=True)
class Changes:
    """Up to where the texts part, so that each stretch follows the same text in both."""

    # The noticeable ones, largest first.
    largest: list[Change]
    # None if no stretch has a value in both.
    total: float | None
    # Whether `total` is over every compared step of both.
    is_whole: bool


def changes_of(alignment: Alignment) -> Changes:
    divergence, _ = alignment.divergence()
    end = alignment.a.count if divergence is None else divergence
    largest: list[tuple[float, int, Stretch]] = []
    total, covered = 0.0, 0
    for stretch in itertools.takewhile(lambda one: one.a.stop <= end, alignment.stretches()):
        if (difference := alignment.difference_over(stretch)) is None:
            continue
        total, covered = total + difference, covered + len(stretch.a) + len(stretch.b)
        if abs(difference) >= NOTICEABLE:
            keep = heapq.heappush if len(largest) < LISTED else heapq.heappushpop
            keep(largest, (abs(difference), -stretch.a.start, stretch))
    return Changes(
        largest=[Change.over(alignment, stretch) for _, _, stretch in sorted(largest, reverse=True)],
        total=total if covered else None,
        is_whole=covered == sum(side.count - side.first for side in (alignment.a, alignment.b)),
    )
