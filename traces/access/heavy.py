"""The gate for work on large traces, studies and files, which could fill a web process's memory and threads.

Each lane lets one request through at a time. Python runs one thread at a time anyway, so taking turns costs
nothing, and it leaves the interpreter free for the gallery. Small work passes straight through.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO

from django.conf import settings

from inference.format.parts import CHUNK_BYTES
from traces.errors import TooManyWaiters, TryLater
from traces.jobs.waiting import waiting_place
from traces.models import Study, TraceRow

# As stored, about 400 tokens of GPT-2 with all probes. Reading a file takes about ten times its size.
LARGE_BYTES = 2**21
# A gzipped or zipped file counts as this many times its size.
PACKED_RATIO = 128
RETRY_SECONDS = 5


@dataclass(frozen=True)
class Lane:
    """A request that has waited `patience` seconds goes ahead. With none, a long wait ends in a refusal."""

    lock: "threading.Lock | threading.RLock | threading.Semaphore"
    patience: float | None = None


# Pages and other short reads have a lane of their own, so that they never wait behind long work.
READING = Lane(threading.Lock(), patience=1)
COMPUTING, IMPORTING = Lane(threading.RLock()), Lane(threading.Lock())
# A download takes its turns with the computing, but once it has begun it cannot be refused.
_SENDING = Lane(COMPUTING.lock, patience=3600)


@contextmanager
def gate(is_needed: bool, lane: Lane = COMPUTING) -> Iterator[None]:
    """Wait for a turn in the lane. Waiting that may be long counts against HEATMAP_MAX_WAITERS."""
    has_turn = is_needed and lane.lock.acquire(timeout=lane.patience or 0)
    if is_needed and not has_turn and lane.patience is None:
        with suppress(TooManyWaiters), waiting_place():
            has_turn = lane.lock.acquire(timeout=settings.HEATMAP_WAIT_SECONDS)
        if not has_turn:
            message = "This site is busy with other large traces or studies. Try again in a few seconds."
            raise TryLater(message, retry_after=RETRY_SECONDS, code="busy")
    try:
        yield
    finally:
        if has_turn:
            lane.lock.release()


def is_large(rows: Sequence[TraceRow | Study]) -> bool:
    has_long_text = any(isinstance(row, TraceRow) and row.is_long for row in rows)
    return has_long_text or sum(row.stored_bytes for row in rows) >= LARGE_BYTES


def importing(file: IO[bytes]) -> AbstractContextManager[None]:
    """The gate for a file. Pass it before reading, so that a file that waits stays on disk."""
    ratio = PACKED_RATIO if file.read(2) in (b"\x1f\x8b", b"PK") else 1
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return gate(size * ratio >= LARGE_BYTES, IMPORTING)


class Download:
    """Chunks that are computed in turns and sent between them, so that a slow reader delays nobody.

    A large one holds a thread and its packed parts, so only HEATMAP_MAX_DOWNLOADS run at once. `close` frees
    its place, and Django calls it for any response.
    """

    def __init__(self, rows: Sequence[TraceRow | Study], start: Callable[[], Iterable[bytes]]) -> None:
        """`start` runs now, so that its errors can still be answered with a status."""
        self._is_large = is_large(rows)
        with ExitStack() as held:
            held.enter_context(gate(self._is_large, _downloads(settings.HEATMAP_MAX_DOWNLOADS)))
            with gate(self._is_large, _SENDING):
                self._pieces = iter(start())
            self._held = held.pop_all()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._next_chunk, b"")

    def close(self) -> None:
        self._pieces = iter(())
        self._held.close()

    def _next_chunk(self) -> bytes:
        chunk = bytearray()
        with gate(self._is_large, _SENDING):
            for piece in self._pieces:
                chunk += piece
                if len(chunk) >= CHUNK_BYTES:
                    break
        if not chunk:
            self.close()
        return bytes(chunk)


@cache
def _downloads(places: int) -> Lane:
    return Lane(threading.Semaphore(places))
