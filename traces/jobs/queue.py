"""Adding jobs to the queue, where clients take turns."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from traces.jobs.broker import wake_worker
from traces.jobs.kinds import handler_for
from traces.models import Job

WRITE_BATCH = 500


def new_job(kind: str, payload: object = None, **columns: Any) -> Job:
    """An unsaved job. The columns include its `model`, `client` and `priority`."""
    return Job(kind=kind, payload=handler_for(kind).pack(payload), **columns)


def add_jobs(jobs: Sequence[Job], *, behind: Q) -> None:
    """Save jobs, and wake their workers once that is committed.

    The first takes its turn now, unless it is `behind` some, and each further one a whole time limit after
    the last. So a newcomer goes ahead of anyone's backlog, and yet no job waits for ever.
    """
    turn, step = timezone.now(), timedelta(seconds=settings.HEATMAP_JOB_SECONDS)
    if last_turn := Job.objects.filter(behind).aggregate(last=Max("turn"))["last"]:
        turn = max(turn, last_turn + step)
    for place, job in enumerate(jobs):
        job.turn = turn + place * step
    Job.objects.bulk_create(jobs, WRITE_BATCH)
    for alias in {job.model for job in jobs}:
        transaction.on_commit(partial(wake_worker, alias))


def add_job(kind: str, payload: object = None, **columns: Any) -> Job:
    """Queue one job, behind its client's others of the same priority."""
    job = new_job(kind, payload, **columns)
    add_jobs([job], behind=Q(client=job.client, priority=job.priority))
    return job
