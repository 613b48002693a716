"""Long work lets short jobs in: it stays in memory where it is, and goes on when they are done.

A job may interrupt work that is estimated at twice its own or more. So all that is interrupted at one
time takes at most about twice the memory of the longest, and no job waits behind a much longer one.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from django import db

from inference.errors import HeatmapError
from inference.format.parts import unpack
from inference.hub.spec import ModelSpec
from inference.plan import plan
from inference.requests import Request
from traces import storage
from traces.conf import site_limits
from traces.jobs.answers import Payload, Work
from traces.jobs.costs import question_cost, trace_cost
from traces.jobs.lease import Attempt, drop_connection
from traces.models import Job, Priority, TraceRow

logger = logging.getLogger(__name__)

# Long work runs for this long, then takes in waiting jobs for about as long.
TURN_SECONDS = 0.5
COST_RATIO = 2
# How far down the queue to look.
LOOK_AHEAD = 100

# The loaded models' specs, by alias.
Specs = Mapping[str, ModelSpec]


def cost_of(work: Work, specs: Specs) -> int:
    if not isinstance(work, Request):
        return question_cost(work)
    # The engine will meet the same error, and report it for this trace alone.
    with suppress(Exception):
        return trace_cost(plan(work, specs[str(work.params.model)], site_limits()))
    return 0


def costliest_job(attempt: Attempt, requests: Mapping[str, Request], specs: Specs) -> int:
    """What a batch counts as. Many visitors' short traces are not long work, however many they are."""
    costs: Counter[int] = Counter()
    for trace_id, request in requests.items():
        costs[attempt.job_of[trace_id]] += cost_of(request, specs)
    return max(costs.values(), default=0)


class Interruptions:
    """Those of one piece of work. `run` does a job, with others up to a cost in all, and says if it could."""

    def __init__(
        self, attempt: Attempt, cost: int, specs: Callable[[], Specs], run: Callable[[int, int], bool]
    ) -> None:
        self._attempt, self._most, self._specs, self._run = attempt, cost // COST_RATIO, specs, run
        self._too_costly: set[int] = set()
        self._due = time.monotonic() + TURN_SECONDS

    def allow(self) -> None:
        """Call it often. After a lost attempt a job runs alone, so that it cannot fail others twice."""
        if (started := time.monotonic()) < self._due or self._attempt.job.lapses:
            return
        try:
            with self._attempt.clock_stopped():
                while (job_id := self._next_short_job()) is not None and self._run(job_id, self._most):
                    if time.monotonic() - started > TURN_SECONDS:
                        break
        except db.Error:
            # The short job's lease lapses, and the long work goes on.
            drop_connection()
            logger.exception("database fault")
        self._due = time.monotonic() + TURN_SECONDS

    def _next_short_job(self) -> int | None:
        specs = self._specs()
        waiting = Job.objects.waiting().filter(priority__lte=Priority.TRACE, lapses=0).for_models(specs)
        for job_id in list(
            waiting.exclude(pk__in=self._too_costly).values_list("pk", flat=True)[:LOOK_AHEAD]
        ):
            with suppress(HeatmapError):
                if _job_cost(job_id, specs) <= self._most:
                    return job_id
            self._too_costly.add(job_id)
        return None


def _job_cost(job_id: int, specs: Specs) -> float:
    """A sweep interrupts nothing, as it is many passes."""
    if packed := Job.objects.filter(pk=job_id).values_list("payload", flat=True).first():
        work = unpack(bytes(packed), Payload).work
        return cost_of(work, specs) if isinstance(work, Request) or not work.is_sweep else math.inf
    requests = storage.load_requests(TraceRow.objects.filter(job=job_id).values_list("pk", flat=True))
    return sum(cost_of(request, specs) for request in requests.values()) or math.inf
