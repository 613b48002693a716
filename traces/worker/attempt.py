"""One worker's hold on one job: the claim, its lease, and the fence around every write."""

import logging
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import timedelta

from django import db
from django.conf import settings
from django.db import transaction
from django.db.models.expressions import Combinable
from django.db.models.functions import Now

from traces.models import Job, Stage, Status
from traces.models.job import JobQuerySet

logger = logging.getLogger(__name__)

RETRY_PAUSE = 0.2


class LostJob(Exception):
    """The job was withdrawn, or given to another attempt, or the database will not take its results."""


def lease_end() -> Combinable:
    """By the database's clock, which is the only one that all machines share."""
    return Now() + timedelta(seconds=settings.HEATMAP_LEASE_SECONDS)


def drop_connection() -> None:
    """After a fault, so that the next query connects afresh."""
    if not db.connection.in_atomic_block:
        db.connection.close()


@dataclass
class Attempt:
    """The watchdog's thread sets the flags, so that the model's thread reads them without a query."""

    job: Job
    trace_ids: frozenset[str]
    is_lost: bool = False
    withdrawn: frozenset[str] = frozenset()
    # On the monotonic clock. There is none until the model is loaded.
    deadline: float = math.inf
    seconds_writing: float = field(default=0, init=False)

    @classmethod
    def claim(cls, worker: str, serves: Collection[str], loaded: Collection[str]) -> "Attempt | None":
        """Take the first waiting job that this worker can do."""
        waiting = Job.objects.waiting().for_models(serves)
        with transaction.atomic():
            job = waiting.select_for_update(skip_locked=True).first()
            if job is None:
                return None
            job.attempt += 1
            Job.objects.filter(pk=job.pk).update(attempt=job.attempt, lease_until=lease_end(), worker=worker)
            traces = job.traces.unfinished()
            traces.update(
                status=Status.RUNNING, stage=Stage.GENERATING if job.model in loaded else Stage.LOADING
            )
            return cls(job, frozenset(traces.values_list("pk", flat=True)))

    @property
    def held(self) -> JobQuerySet:
        """The job's row, for as long as it is this attempt's."""
        return Job.objects.running().filter(pk=self.job.pk, attempt=self.job.attempt)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self.deadline

    def start_clock(self) -> None:
        self.deadline = time.monotonic() + settings.HEATMAP_JOB_SECONDS

    def renew(self) -> bool:
        if not self.held.update(lease_until=lease_end()):
            self.is_lost = True
        return not self.is_lost

    def refresh(self) -> None:
        """Learn whether the job is still this attempt's, and which traces were cancelled or deleted."""
        traces = dict(self.held.values_list("traces", "traces__cancel_requested"))
        if traces:
            self.withdrawn = frozenset(pk for pk in self.trace_ids if traces.get(pk, True))
        else:
            self.is_lost = True

    def write(self, change: Callable[[], object]) -> None:
        """Make a change in one transaction, if the job is still this attempt's. A fault is retried."""
        started = time.monotonic()
        while True:
            try:
                with transaction.atomic():
                    # Renewing locks the job's row, so no watchdog can give it away before the commit.
                    if not self.renew():
                        raise LostJob
                    change()
                break
            except db.Error as error:
                drop_connection()
                logger.warning("write failed", extra={"job": self.job.pk, "error": type(error).__name__})
                if time.monotonic() - started > settings.HEATMAP_LEASE_SECONDS / 2:
                    # The lease now lapses, and a watchdog tries the job again or fails it.
                    raise LostJob from error
                time.sleep(RETRY_PAUSE)
        self.seconds_writing += time.monotonic() - started
