"""Wake-up messages through the broker. They only shorten the wait for a look at the queue."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterable

from celery import current_app

logger = logging.getLogger(__name__)

TASK_NAME = "traces.work"
# How often an idle worker looks at the queue unprompted, as it must while the broker is down.
IDLE_POLL_SECONDS = 1
STOP_POLL_SECONDS = 0.1


def queue_name(alias: str) -> str:
    """An alias may hold characters that a broker, or a file name, does not take."""
    return f"heatmap-{hashlib.sha256(alias.encode()).hexdigest()[:16]}"


def wake_worker(alias: str) -> None:
    try:
        current_app.send_task(TASK_NAME, queue=queue_name(alias), ignore_result=True)
    except Exception as error:
        # Each transport has errors of its own, and none matters: an idle worker also polls the table.
        logger.warning("broker unreachable", extra={"model": alias, "error": type(error).__name__})


class Listener(threading.Thread):
    def __init__(self, aliases: Iterable[str]) -> None:
        super().__init__(name="listener", daemon=True)
        self._queues = [queue_name(alias) for alias in aliases]
        self._woken, self._is_idle = threading.Event(), threading.Event()

    def wait_for_work(self, should_stop: Callable[[], bool]) -> None:
        self._is_idle.set()
        deadline = time.monotonic() + IDLE_POLL_SECONDS
        while not should_stop() and time.monotonic() < deadline and not self._woken.wait(STOP_POLL_SECONDS):
            pass
        self._is_idle.clear()
        self._woken.clear()

    def run(self) -> None:
        @current_app.task(name=TASK_NAME)
        def wake() -> None:
            # While the model runs, further messages are left to idle workers.
            self._is_idle.wait()
            self._is_idle.clear()
            self._woken.set()
            # Nor is the broker polled meanwhile, which would interrupt the model's threads.
            self._is_idle.wait()

        current_app.WorkController(
            pool_cls="solo",
            concurrency=1,
            queues=self._queues,
            without_heartbeat=True,
            without_gossip=True,
            without_mingle=True,
        ).start()
