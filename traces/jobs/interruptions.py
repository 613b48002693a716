"""Long work lets short jobs in: it stays in memory where it is, and goes on when they are done.

A job may interrupt work that is estimated at twice its own or more. So all that is interrupted at one
time takes at most about twice the memory of the longest, and no job waits behind a much longer one.
A job whose keys and values do not fit the memory budget beside those of the long work waits.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from django import db

from inference.errors import HeatmapError
from inference.format.model_size import size_factor
from traces.jobs.costs import Specs
from traces.jobs.kinds import handler_for
from traces.jobs.lease import Lease, drop_connection
from traces.models import Job, Priority

logger = logging.getLogger(__name__)

# Long work runs for this long, then takes in waiting jobs for about as long.
TURN_SECONDS = 0.5
COST_RATIO = 2
# How far down the queue to look.
LOOK_AHEAD = 100


class Interruptions:
    """Those of one piece of work. `run` does a job, with others up to a cost in all, and says if it could."""

    def __init__(
        self,
        lease: Lease,
        cost: int,
        specs: Callable[[], Specs],
        run: Callable[[int, int], bool],
        fits: Callable[[Job], bool],
    ) -> None:
        self._lease, self._specs, self._run, self._fits = lease, specs, run, fits
        # In a small model's tokens, so that the jobs of different models can be compared.
        self._most = cost * self._size_factor(lease.job) // COST_RATIO
        self._too_costly: set[int] = set()
        self._due = time.monotonic() + TURN_SECONDS

    def allow(self) -> None:
        """Call it often. After a lost attempt a job runs alone, so that it cannot fail others twice."""
        if (started := time.monotonic()) < self._due or self._lease.job.lapses:
            return
        try:
            with self._lease.clock_stopped():
                while (job := self._next_short_job()) is not None and self._run(job.pk, self._most_for(job)):
                    if time.monotonic() - started > TURN_SECONDS:
                        break
        except db.Error:
            # The short job's lease lapses, and the long work goes on.
            drop_connection()
            logger.exception("database fault")
        self._due = time.monotonic() + TURN_SECONDS

    def _next_short_job(self) -> Job | None:
        specs = self._specs()
        waiting = Job.objects.waiting().filter(priority__lte=Priority.TRACE, lapses=0).for_models(specs)
        # A payload is read only when its job is reached.
        for job in waiting.exclude(pk__in=self._too_costly).defer("payload")[:LOOK_AHEAD]:
            with suppress(HeatmapError, Job.DoesNotExist):
                if handler_for(job.kind).interruption_cost(job, specs) <= self._most_for(job) and self._fits(
                    job
                ):
                    return job
            self._too_costly.add(job.pk)
        return None

    def _most_for(self, job: Job) -> int:
        return self._most // self._size_factor(job)

    def _size_factor(self, job: Job) -> int:
        """A model may have made way for the second of two that are compared."""
        spec = self._specs().get(job.model)
        return size_factor(spec.shape) if spec else 1
