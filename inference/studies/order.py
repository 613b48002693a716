"""The order in which a study runs, so that its rows so far are a fair sample of all its cases."""

import random
from collections.abc import Callable, Iterator, Sequence

# The same for every study, so a study that is run again takes its cases in the same order.
SEED = 0
FIRST_ROUND, LONGEST_ROUND = 8, 512


def portions(
    aliases: Sequence[str], case_count: int, most_for: Callable[[str], int]
) -> Iterator[tuple[int, list[int]]]:
    """Each variant's index with some cases, at most `most_for(alias)` of them. `aliases` are their models.

    The cases are shuffled and taken in rounds, and every variant does a round before any starts the next.
    Rounds start small and double, so all variants begin at once, and several models are seldom swapped.
    """
    order = random.Random(SEED).sample(range(case_count), case_count)
    done = 0
    while cases := order[done : done + min(max(done, FIRST_ROUND), LONGEST_ROUND)]:
        for alias in dict.fromkeys(aliases):
            variants, size = [index for index, own in enumerate(aliases) if own == alias], most_for(alias)
            for start in range(0, len(cases), size):
                yield from ((variant, cases[start : start + size]) for variant in variants)
        done += len(cases)
