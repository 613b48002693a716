"""The trace page's polling, as static/js/pages/trace/watch.js does it."""

import time
from typing import Any

LONGEST_PAUSE = 3


class Pace:
    """Feed it each answer of `steps/`, and it gives the seconds until the next poll."""

    def __init__(self) -> None:
        self.steps = 0
        self._last_news = time.monotonic()
        self._answer_times = (0.0, 0.0)
        self._per_token = 0.0

    @property
    def query(self) -> str:
        return f"?after={self.steps - 1}" if self.steps else ""

    def pause_after(self, progress: dict[str, Any], asked: float) -> float:
        now = time.monotonic()
        self._answer_times = (self._answer_times[1], now - asked)
        if new := len(progress["steps"]):
            self._per_token = (now - self._last_news) / new if self.steps else 0
            self.steps, self._last_news = self.steps + new, now
        if self.steps:
            least = max(0.15, min(4 * self._per_token, 0.6), 20 * min(self._answer_times))
        else:
            least = 0.025
        return min(max((now - self._last_news) / 3, least, progress["poll_seconds"] or 0), LONGEST_PAUSE)
