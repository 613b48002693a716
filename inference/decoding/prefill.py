"""Reading a row's known ids in pieces, so that a long prompt needs the working memory of a short one."""

from collections.abc import Callable, Iterator

from torch import Tensor

PIECE_TOKENS = 512
LOGITS_ROWS = 128


def prefill_logits(
    streams: list[Tensor],
    length: int,
    start: int,
    read: Callable[[int, int], Tensor],
    logits: Callable[[Tensor], Tensor],
    *,
    whole: bool = False,
) -> Iterator[Tensor]:
    """The logits from position `start` up to `length`, in chunks of [positions, vocabulary].

    `streams` holds what enters the output layer at the positions that are read already. `read(first, end)`
    gives that for further ones, and each result is added to `streams`.
    """

    def pieces() -> Iterator[Tensor]:
        yield from list(streams)
        size = length if whole else PIECE_TOKENS
        for first in range(sum(map(len, streams)), length, size):
            streams.append(read(first, min(first + size, length)))
            yield streams[-1]

    for piece in pieces():
        if start < len(piece):
            yield from map(logits, piece[max(start, 0) :].split(LOGITS_ROWS))
        start -= len(piece)
