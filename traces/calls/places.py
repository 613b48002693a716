"""The bound on open calls. Each holds a thread, and a web process has that many besides the pages'."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from traces.errors import LimitReached

# So that one account cannot shut out the others.
CLIENT_SHARE = 0.75

_open = Counter[str]()
_lock = threading.Lock()


@contextmanager
def open_place(client: str) -> Iterator[None]:
    most = settings.HEATMAP_MAX_OPEN_CALLS
    with _lock:
        if _open[client] >= (share := math.ceil(most * CLIENT_SHARE)):
            raise _busy(f"The limit is {share} open calls for each account.")
        if _open.total() >= most:
            raise _busy("This site has as many calls open as it allows.")
        _open[client] += 1
    try:
        yield
    finally:
        with _lock:
            _open[client] -= 1
            if not _open[client]:
                del _open[client]


def _busy(cause: str) -> LimitReached:
    return LimitReached(f"{cause} Try again when one has ended.", retry_after=1, code="too_many_open_calls")
