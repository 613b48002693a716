"""Admission control for work on large traces, which could fill a web process's memory and threads.

In each process, one such piece of work computes at a time. Python runs one thread at a time anyway, so
taking turns costs nothing, and it leaves the interpreter free for the gallery. A download computes a chunk
at a time and sends it outside its turn, so a slow reader delays nobody; but it holds a thread and its
trace's packed parts, so only HEATMAP_MAX_DOWNLOADS run at once. Short reads, such as a page, take turns of
their own, so that they never wait behind those and are never refused. Small traces bypass all of this.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from typing import IO

from django.conf import settings

from inference.format.parts import CHUNK_BYTES
from traces import storage
from traces.errors import TooManyWaiters, TryLater
from traces.jobs.waiting import waiting_place
from traces.models import Study, TraceRow

# As stored: about 400 tokens of GPT-2 with all probes, and about 8,000 tokens of text alone.
HEAVY_BYTES, LONG_TEXT_BYTES = 2**21, 2**18
# Repeated text packs so well that its size would not tell.
LONG_STEPS = 5000
# Reading a file takes about ten times its size in memory, and a packed one may unpack a thousandfold.
LARGE_FILE_BYTES, LARGE_PACKED_FILE_BYTES = 2**21, 2**14
PACKED_STARTS = (b"\x1f\x8b", b"PK")
RETRY_SECONDS = 5
MANY_STEPS, READING_PATIENCE_SECONDS = 400, 1

_turn, _reading_turn, _importing_turn = threading.Lock(), threading.Lock(), threading.Lock()
_held_reading_turn: ContextVar[ExitStack] = ContextVar("held_reading_turn")


def is_heavy(rows: Sequence[TraceRow] | Study) -> bool:
    if isinstance(rows, Study):
        return rows.stored_bytes >= HEAVY_BYTES
    return any(row.step_count >= LONG_STEPS for row in rows) or storage.stored_bytes(rows) >= HEAVY_BYTES


def is_long(rows: Sequence[TraceRow]) -> bool:
    """By the text alone. Only an import can be this long, unless HEATMAP_MAX_TOKENS is raised."""
    if any(row.step_count >= LONG_STEPS for row in rows):
        return True
    imported = [row for row in rows if row.is_imported]
    return bool(imported) and storage.stored_bytes(imported, "prompt_tokens", "steps") >= LONG_TEXT_BYTES


def computing(*rows: TraceRow) -> AbstractContextManager[None]:
    """Take a turn for work that reads all of these traces' tokens, if they are many."""
    if not is_long(rows):
        return nullcontext()
    # This read is no longer a short one, so the others need not wait for it.
    _held_reading_turn.get(ExitStack()).close()
    return _acquired(_turn)


def checking(size: int) -> AbstractContextManager[None]:
    """Take a turn for checking a study, if that goes through many bytes."""
    return _acquired(_turn) if size >= LONG_TEXT_BYTES else nullcontext()


def reading(rows: Sequence[TraceRow], *, text_only: bool = False) -> AbstractContextManager[None]:
    """Give way to other reads of large traces. The text is polled, so its size is judged with no query."""
    if not all(row.is_finished for row in rows):
        return nullcontext()
    is_large = any(row.step_count >= MANY_STEPS for row in rows) if text_only else is_heavy(rows)
    return _reading() if is_large else nullcontext()


def importing(file: IO[bytes]) -> AbstractContextManager[None]:
    """Take a turn to import a large file. Take it before reading, so that a file that waits stays on disk."""
    is_packed, size = file.read(2) in PACKED_STARTS, file.seek(0, os.SEEK_END)
    file.seek(0)
    is_large = size >= (LARGE_PACKED_FILE_BYTES if is_packed else LARGE_FILE_BYTES)
    return _acquired(_importing_turn) if is_large else nullcontext()


def read_in_turns(chunks: Iterator[bytes]) -> Iterator[bytes]:
    while True:
        with _reading():
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


@contextmanager
def _reading() -> Iterator[None]:
    with ExitStack() as held:
        if _reading_turn.acquire(timeout=READING_PATIENCE_SECONDS):
            held.callback(_reading_turn.release)
            _held_reading_turn.set(held)
        yield


class Download:
    """Chunks that are computed in turns. `close` frees its place, and Django calls it for any response."""

    def __init__(self, rows: Sequence[TraceRow] | Study, start: Callable[[], Iterable[bytes]]) -> None:
        """`start` runs now, so that its errors can still be answered with a status."""
        self._is_heavy = is_heavy(rows)
        with ExitStack() as held:
            if self._is_heavy:
                held.enter_context(_acquired(_places(settings.HEATMAP_MAX_DOWNLOADS)))
            with self._in_turn():
                self._pieces = iter(start())
            self._held = held.pop_all()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._next_chunk, b"")

    def close(self) -> None:
        self._pieces = iter(())
        self._held.close()

    def _next_chunk(self) -> bytes:
        chunk = bytearray()
        with self._in_turn():
            for piece in self._pieces:
                chunk += piece
                if len(chunk) >= CHUNK_BYTES:
                    break
        if not chunk:
            self.close()
        return bytes(chunk)

    def _in_turn(self) -> AbstractContextManager[object]:
        return _turn if self._is_heavy else nullcontext()


@cache
def _places(count: int) -> threading.Semaphore:
    return threading.Semaphore(count)


@contextmanager
def _acquired(lock: "threading.Lock | threading.Semaphore") -> Iterator[None]:
    """Waiting holds a thread, so it counts against HEATMAP_MAX_WAITERS."""
    is_acquired = lock.acquire(blocking=False)
    if not is_acquired:
        with suppress(TooManyWaiters), waiting_place():
            is_acquired = lock.acquire(timeout=settings.HEATMAP_WAIT_SECONDS)
    if not is_acquired:
        message = "This site is busy with other large traces or studies. Try again in a few seconds."
        raise TryLater(message, retry_after=RETRY_SECONDS, code="busy")
    try:
        yield
    finally:
        lock.release()
