"""The log's line for each job that ends, with where its time went."""

import logging
import time
from collections import defaultdict

from django.utils import timezone

from traces.jobs.lease import Attempt
from traces.models import Job

logger = logging.getLogger(__name__)


class Report:
    """Jobs that were taken together share one, so each of their lines has the times of the whole batch."""

    def __init__(self) -> None:
        self._started_at = timezone.now()
        self._started = self._last = time.perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def lap(self, stage: str) -> None:
        """Count the time since the last lap towards this stage."""
        now = time.perf_counter()
        self._seconds[stage] += now - self._last
        self._last = now

    def log(self, attempt: Attempt, job: Job, outcome: str) -> None:
        queued = max(0, (self._started_at - job.created_at).total_seconds())
        seconds = {
            "queued": queued,
            **self._seconds,
            "writing": attempt.seconds_writing,
            "total": self.elapsed,
        }
        traces = list(attempt.job_of.values()).count(job.pk)
        details = {
            "job": job.pk,
            "attempt": job.attempt,
            "model": job.model,
            "traces": traces,
            "batch": len(attempt.job_of) if traces else 0,
            "outcome": outcome,
        }
        timings = {f"{stage}_ms": round(value * 1000, 1) for stage, value in seconds.items()}
        logger.info("job ended", extra=details | timings)
