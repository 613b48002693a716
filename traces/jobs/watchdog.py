"""The watchdog thread: heartbeats, leases and deadlines, also while the model's thread is busy or stuck."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from django import db
from django.conf import settings

from traces.errors import is_disk_full
from traces.gallery.examples.seed import add_waiting_examples
from traces.jobs import retry
from traces.jobs.cleanup import clean_up
from traces.jobs.heartbeat import Presence
from traces.jobs.lease import Attempt, LostJob, drop_connection
from traces.models import Job

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.1
BEATS_PER_LEASE = 6


class Watchdog(threading.Thread):
    def __init__(self, presence: Presence, current_attempts: Callable[[], Iterable[Attempt | None]]) -> None:
        super().__init__(name="watchdog", daemon=True)
        self.presence = presence
        self.current_attempts = current_attempts
        self.drain_deadline = math.inf
        self._next_beat = 0.0
        self._finished = threading.Event()

    @property
    def is_draining(self) -> bool:
        return self.drain_deadline < math.inf

    def drain(self) -> None:
        """Graceful shutdown: the running jobs have a while to finish, and no more are taken."""
        self.drain_deadline = min(self.drain_deadline, time.monotonic() + settings.HEATMAP_DRAIN_SECONDS)

    def finish(self) -> None:
        self._finished.set()
        self.join(timeout=5)
        with suppress(db.Error):
            self.presence.withdraw()

    def run(self) -> None:
        while not self._finished.wait(TICK_SECONDS):
            try:
                self._tick([attempt for attempt in self.current_attempts() if attempt is not None])
            except Exception as error:
                # Whatever went wrong, a worker without its watchdog would lose every long job.
                drop_connection()
                logger.exception("disk full" if is_disk_full(error) else "watchdog fault")
                self._finished.wait(1)
        db.connection.close()

    def _tick(self, attempts: list[Attempt]) -> None:
        now = time.monotonic()
        for attempt in (one for one in attempts if now > one.last_deadline + settings.HEATMAP_LEASE_SECONDS):
            logger.error("hard deadline passed", extra={"job": attempt.job.pk})
            # Among several, the one at fault is found by trying each alone.
            is_shared = len(attempt.held) > 1 or len(attempt.trace_ids) > 1
            ending = retry.retry_or_fail if is_shared else retry.fail
            self._exit(1, [attempt], partial(ending, error=retry.time_limit_error()))
        if now > self.drain_deadline or (self.is_draining and self.presence.loading):
            logger.info("stopping without waiting", extra={"job": attempts[0].job.pk if attempts else None})
            self._exit(0, attempts, retry.requeue)
        for attempt in attempts:
            attempt.refresh()
        if now >= self._next_beat:
            self._next_beat = now + settings.HEATMAP_LEASE_SECONDS / BEATS_PER_LEASE
            self._beat(attempts)

    def _beat(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            attempt.renew()
        self.presence.publish()
        clean_up()
        add_waiting_examples(self.presence.serves)

    def _exit(self, status: int, attempts: list[Attempt], ending: Callable[[Job], object]) -> NoReturn:
        """Nothing else can interrupt a thread that is inside a kernel or a model's load."""
        try:
            for attempt in attempts:
                with suppress(LostJob):
                    attempt.write_each(ending)
            self.presence.withdraw()
        finally:
            os._exit(status)
