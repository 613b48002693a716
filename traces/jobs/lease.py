"""A worker's claim on the jobs that it runs together: their leases, their clocks, and fenced writes."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta

from django import db
from django.conf import settings
from django.db import transaction
from django.db.models.expressions import Combinable
from django.db.models.functions import Now

from traces.errors import DiskFull, is_disk_full
from traces.jobs import retry
from traces.jobs.kinds import handler_for
from traces.models import Job, Stage, TraceRow
from traces.models.job import JobQuerySet

logger = logging.getLogger(__name__)

RETRY_PAUSE = 0.2
# How often progress is noted within one time limit, at most.
PROGRESS_NOTES = 1000


class LostJob(Exception):
    """The jobs were withdrawn, or given to another attempt, or the database will not take their results."""


def lease_end() -> Combinable:
    """By the database's clock, which is the only one that all machines share."""
    return Now() + timedelta(seconds=settings.HEATMAP_LEASE_SECONDS)


def drop_connection() -> None:
    """After a fault, so that the next query connects afresh."""
    if not db.connection.in_atomic_block:
        db.connection.close()


@dataclass
class Lease:
    """`job` was first in the queue, and others may join it.

    The watchdog's thread updates `released` and `withdrawn`, so that the model's thread reads them
    without a query. `jobs` and `job_of` are replaced, never changed, since both threads walk them.
    """

    job: Job
    worker: str
    jobs: dict[int, Job] = field(default_factory=dict)
    # Each trace's job, by their ids.
    job_of: dict[str, int] = field(default_factory=dict)
    # Jobs that are no longer this attempt's: ended, deleted, or given to another.
    released: set[int] = field(default_factory=set)
    # Traces that were cancelled or deleted, or whose job was released.
    withdrawn: frozenset[str] = frozenset()
    # On the monotonic clock. There is none until the model is loaded.
    deadline: float = math.inf
    # By job: the seconds that went to other jobs, which put off its own deadline.
    extensions: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    progressed_at: float = -math.inf
    seconds_writing: float = 0
    # While it interrupts longer work, the most that its jobs may cost together.
    most_cost: float = math.inf

    @classmethod
    def claim(
        cls, worker: str, serves: Collection[str], loaded: Collection[str], job_id: int | None = None
    ) -> "Lease | None":
        """Take the first waiting job that this worker can do, or the one with this id."""
        waiting = Job.objects.waiting().for_models(serves)
        waiting = waiting if job_id is None else waiting.filter(pk=job_id)
        with transaction.atomic():
            job = waiting.select_for_update(skip_locked=True).first()
            if job is None:
                return None
            lease = cls(job, worker)
            job_of = lease._acquire([job], Stage.GENERATING if job.model in loaded else Stage.LOADING)
        lease.jobs, lease.job_of = {job.pk: job}, job_of
        return lease

    @property
    def is_retry(self) -> bool:
        """A retry runs alone, so that a job that breaks its worker cannot fail others twice."""
        return self.job.attempt > 1 or self.job.lapses > 0

    def take(self, wanted: JobQuerySet, most: int | None = None) -> list[Job]:
        """Add those of the wanted jobs that are still waiting for their first attempt."""
        if self.is_retry or not wanted.untried().exists():
            return []
        with transaction.atomic():
            jobs = list(wanted.untried().select_for_update(skip_locked=True)[:most])
            job_of = self._acquire(jobs, Stage.GENERATING)
        self.jobs = self.jobs | {job.pk: job for job in jobs}
        self.job_of = self.job_of | job_of
        return jobs

    def _acquire(self, jobs: list[Job], stage: Stage) -> dict[str, int]:
        for job in jobs:
            job.attempt += 1
        Job.objects.filter(pk__in=[job.pk for job in jobs]).update(
            attempt=self.job.attempt, lease_until=lease_end(), worker=self.worker
        )
        for kind in {job.kind for job in jobs}:
            handler_for(kind).on_claim([job for job in jobs if job.kind == kind], stage)
        return dict(TraceRow.objects.unfinished().filter(job__in=jobs).values_list("pk", "job"))

    @property
    def trace_ids(self) -> frozenset[str]:
        return frozenset(self.job_of)

    @property
    def held(self) -> list[Job]:
        """The jobs that are still this attempt's. Inside `write` that is certain."""
        return [job for pk, job in self.jobs.items() if pk not in self.released]

    @property
    def is_lost(self) -> bool:
        return len(self.released) == len(self.jobs)

    def start_clock(self, job: Job) -> None:
        """Give a job its whole time limit from now. The first call does so for all that are held."""
        deadline = time.monotonic() + settings.HEATMAP_JOB_SECONDS
        self.deadline = min(self.deadline, deadline)
        self.extensions[job.pk] = deadline - self.deadline

    def note_progress(self) -> None:
        """The work has advanced, so each job that is not overdue yet has its whole time limit again."""
        if (now := time.monotonic()) - self.progressed_at >= settings.HEATMAP_JOB_SECONDS / PROGRESS_NOTES:
            self.progressed_at = now
            for job in self.held:
                if not self.is_overdue(job.pk):
                    self.start_clock(job)

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The time inside counts against none of the jobs."""
        started, deadline, self.deadline = time.monotonic(), self.deadline, math.inf
        try:
            yield
        finally:
            self.deadline = deadline + time.monotonic() - started

    def charge(self, seconds: float, job_ids: Collection[int]) -> None:
        """Count time that has passed against these jobs only, in equal shares."""
        for pk in self.jobs:
            self.extensions[pk] += seconds - (seconds / len(job_ids) if pk in job_ids else 0)

    def is_overdue(self, job_id: int) -> bool:
        return time.monotonic() > self.deadline + self.extensions[job_id]

    def check(self, job: Job) -> None:
        """End the work on a job that is no longer held, or is overdue, by raising."""
        if job.pk in self.released:
            raise LostJob
        if self.is_overdue(job.pk):
            raise retry.time_limit_error()

    @property
    def last_deadline(self) -> float:
        return self.deadline + max((self.extensions.get(job.pk, 0) for job in self.held), default=0)

    def _rows(self, jobs: Iterable[Job]) -> JobQuerySet:
        """The claim's number is the fence: a job that was claimed again has a higher one."""
        return Job.objects.running().filter(pk__in=[job.pk for job in jobs], attempt=self.job.attempt)

    def renew(self) -> bool:
        """Extend the leases. Returns whether any job is still held."""
        jobs = self.held
        with transaction.atomic(savepoint=False):
            # Locked in one order, so that this worker's two threads cannot deadlock.
            kept = set(self._rows(jobs).select_for_update().order_by("pk").values_list("pk", flat=True))
            Job.objects.filter(pk__in=kept).update(lease_until=lease_end())
        self.released |= {job.pk for job in jobs} - kept
        return not self.is_lost

    def refresh(self) -> None:
        """Learn which jobs are still this attempt's, and which traces were cancelled or deleted."""
        # In this order, every trace that is listed belongs to a job that is listed.
        trace_ids, jobs = self.trace_ids, self.held
        rows = list(self._rows(jobs).order_by().values_list("pk", "traces", "traces__cancel_requested"))
        self.withdrawn = trace_ids - {trace for _, trace, is_cancelled in rows if not is_cancelled}
        self.released |= {job.pk for job in jobs} - {pk for pk, _, _ in rows}

    def write(self, change: Callable[[], object]) -> None:
        """Make a change to the `held` jobs in one transaction. A database fault is retried."""
        started = time.monotonic()
        while True:
            try:
                with transaction.atomic():
                    # Renewing locks the jobs' rows, so no watchdog can give one away before the commit.
                    if not self.renew():
                        raise LostJob
                    change()
                break
            except db.Error as error:
                drop_connection()
                is_full = is_disk_full(error)
                details = {"job": self.job.pk, "error": type(error).__name__}
                logger.warning("disk full" if is_full else "write failed", extra=details)
                if time.monotonic() - started > settings.HEATMAP_LEASE_SECONDS / 2:
                    if is_full:
                        self._fail_for_lack_of_space()
                    # The leases now lapse, and a watchdog tries the jobs again or fails them.
                    raise LostJob from error
                time.sleep(RETRY_PAUSE)
        self.seconds_writing += time.monotonic() - started

    def _fail_for_lack_of_space(self) -> None:
        """The error takes far less room than the results. If it does not fit either, the jobs wait."""
        with suppress(db.Error), transaction.atomic():
            self.renew()
            for job in self.held:
                retry.fail(job, DiskFull())

    def write_each(self, change: Callable[[Job], object]) -> None:
        self.write(lambda: [change(job) for job in self.held])

    def write_one(self, job: Job, *changes: Callable[[], object]) -> None:
        self.write(lambda: job.pk in self.released or [change() for change in changes])
