"""Running a sweep in slices: it reports its progress, and goes back in the queue when other jobs wait."""

import time
from collections.abc import Collection
from functools import partial

from django.utils import timezone
from msgspec.structs import replace

from inference.format.parts import pack
from inference.requests import SweepProgress
from traces.jobs import retry
from traces.jobs.answers import Payload
from traces.jobs.lease import Attempt
from traces.models import Answer, Job, Priority

REPORT_SECONDS = 0.25
# Each slice runs the sweep's base pass again, so a shorter one would be mostly that.
SHORTEST_SLICE_SECONDS = 0.5


class SliceOver(Exception):
    """The job is back in the queue, with its results so far."""


class Slice:
    def __init__(self, attempt: Attempt, job: Job, payload: Payload, serves: Collection[str]) -> None:
        self._attempt, self._job, self._payload, self._serves = attempt, job, payload, serves
        self._started = self._reported = time.monotonic()
        self.progress = SweepProgress(
            dict(payload.measured), self._after_batch, payload.answered, payload.sums
        )

    def _after_batch(self, share: float) -> None:
        now = time.monotonic()
        if now - self._reported < REPORT_SECONDS:
            return
        self._reported = now
        # The limit on its cost bounds a sweep. The time limit is for each batch.
        self._attempt.start_clock(self._job)
        is_over = now - self._started >= SHORTEST_SLICE_SECONDS and self._do_others_wait()
        self._attempt.write_one(self._job, partial(self._store, share, is_over))
        if is_over:
            raise SliceOver

    def _do_others_wait(self) -> bool:
        waiting = Job.objects.waiting().for_models(self._serves).filter(priority__lte=Priority.TRACE)
        return len(self._attempt.held) > 1 or waiting.exists()

    def _store(self, share: float, is_over: bool, job: Job) -> None:
        Answer.objects.filter(job=job).update(progress=share)
        if is_over:
            so_far = {name: getattr(self.progress, name) for name in ("measured", "answered", "sums")}
            payload = pack(replace(self._payload, **so_far), Payload)
            # From now on it takes turns with traces, and is behind those that are waiting.
            Job.objects.filter(pk=job.pk).update(
                payload=payload, priority=Priority.TRACE, turn=timezone.now()
            )
            retry.requeue(job)
