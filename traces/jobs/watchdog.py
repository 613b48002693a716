"""The watchdog thread: heartbeats, leases and deadlines, also while the model's thread is busy or stuck."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from django import db
from django.conf import settings

from traces.errors import is_disk_full
from traces.jobs import retry
from traces.jobs.cleanup import clean_up
from traces.jobs.lease import Lease, LostJob, drop_connection
from traces.jobs.runner import Runner
from traces.models import Job

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.1
BEATS_PER_LEASE = 6


class Watchdog(threading.Thread):
    def __init__(self, runner: Runner, chores: Callable[[], None] = lambda: None) -> None:
        super().__init__(name="watchdog", daemon=True)
        self._runner, self._heartbeat, self._chores = runner, runner.heartbeat, chores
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
            self._heartbeat.withdraw()

    def run(self) -> None:
        while not self._finished.wait(TICK_SECONDS):
            try:
                self._tick(self._runner.leases)
            except Exception as error:
                # Whatever went wrong, a worker without its watchdog would lose every long job.
                drop_connection()
                logger.exception("disk full" if is_disk_full(error) else "watchdog fault")
                self._finished.wait(1)
        db.connection.close()

    def _tick(self, leases: Sequence[Lease]) -> None:
        now = time.monotonic()
        for lease in (one for one in leases if now > one.last_deadline + settings.HEATMAP_LEASE_SECONDS):
            logger.error("hard deadline passed", extra={"job": lease.job.pk})
            # Among several, the one at fault is found by trying each alone.
            is_shared = len(lease.held) > 1 or len(lease.trace_ids) > 1
            end_job = retry.retry_or_fail if is_shared else retry.fail
            self._exit(1, [lease], partial(end_job, error=retry.time_limit_error()))
        if now > self.drain_deadline or (self.is_draining and self._heartbeat.loading):
            logger.info("stopping without waiting", extra={"job": leases[0].job.pk if leases else None})
            self._exit(0, leases, retry.requeue)
        for lease in leases:
            lease.refresh()
        if now >= self._next_beat:
            self._next_beat = now + settings.HEATMAP_LEASE_SECONDS / BEATS_PER_LEASE
            self._beat(leases)

    def _beat(self, leases: Sequence[Lease]) -> None:
        for lease in leases:
            lease.renew()
        self._heartbeat.publish()
        clean_up()
        self._chores()

    def _exit(self, status: int, leases: Sequence[Lease], end_job: Callable[[Job], object]) -> NoReturn:
        """Nothing else can interrupt a thread that is inside a kernel or a model's load."""
        try:
            for lease in leases:
                with suppress(LostJob):
                    lease.write_each(end_job)
            self._heartbeat.withdraw()
        finally:
            os._exit(status)
