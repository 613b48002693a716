"""Blocking waits in web requests: a cap on how many wait at once, and polling with backoff."""

import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from traces.errors import TooManyWaiters

# A short job is noticed within milliseconds, and a long wait costs few queries.
FIRST_PAUSE, LONGEST_PAUSE, PAUSE_GROWTH = 0.005, 0.1, 1.07

_waiters = 0
_waiters_lock = threading.Lock()


@contextmanager
def waiting_place() -> Iterator[None]:
    """Take one of the slots for waiting. A waiting request holds a thread, and pages need some too."""
    global _waiters
    with _waiters_lock:
        if _waiters >= settings.HEATMAP_MAX_WAITERS:
            raise TooManyWaiters("Too many calls are waiting for the model. Try again in a moment.")
        _waiters += 1
    try:
        yield
    finally:
        with _waiters_lock:
            _waiters -= 1


def polls(timeout: float) -> Iterator[float]:
    """Pause again and again until the timeout, giving the seconds waited after each pause."""
    started, pause = time.monotonic(), FIRST_PAUSE
    while time.monotonic() - started < timeout:
        time.sleep(pause)
        pause = min(pause * PAUSE_GROWTH, LONGEST_PAUSE)
        yield time.monotonic() - started


def has_hung_up(client: socket.socket | None) -> bool:
    if client is None:
        return False
    try:
        # The request has been read, so an open connection has nothing to give, and a closed one its end.
        readable = select.poll()
        readable.register(client, select.POLLIN)
        return bool(readable.poll(0)) and not client.recv(1, socket.MSG_PEEK)
    except OSError:
        return True
