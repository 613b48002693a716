"""Failing, retrying and requeueing jobs. Call these with the job's row locked."""

from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction

from inference.errors import HeatmapError
from traces.jobs.broker import wake_worker
from traces.jobs.kinds import handler_for
from traces.models import Job
from traces.models.text import storable

MAX_ATTEMPTS = 2


def time_limit_error() -> HeatmapError:
    return HeatmapError(
        f"This made no progress for {settings.HEATMAP_JOB_SECONDS:g} seconds, which is the limit. "
        "Try again, or use a shorter text or a smaller model.",
        code="time_limit",
    )


def error_columns(error: HeatmapError) -> dict[str, str]:
    return {"error_code": error.code, "error_message": storable(error.message)}


def fail(job: Job, error: HeatmapError) -> None:
    """End all that is left of a job. What it has stored so far stays."""
    handler_for(job.kind).on_failure(job, error)
    Job.objects.filter(pk=job.pk).delete()


def requeue(job: Job, **columns: Any) -> None:
    """Put a job back, in the place that it had unless `columns` give it another."""
    if handler_for(job.kind).on_requeue(job):
        Job.objects.filter(pk=job.pk).update(lease_until=None, worker="", **columns)
        transaction.on_commit(partial(wake_worker, job.model))
    else:
        Job.objects.filter(pk=job.pk).delete()


def retry_or_fail(job: Job, error: HeatmapError | None = None) -> bool:
    """After a failed attempt, by default one whose lease lapsed. Returns whether the job gets another."""
    lapses = job.lapses + 1
    if lapses < MAX_ATTEMPTS:
        requeue(job, lapses=lapses)
        return True
    message = (
        f"The worker stopped, or could not store its results, on each of {MAX_ATTEMPTS} attempts. "
        "It may have run out of memory: try fewer tokens or probes, or a smaller model."
    )
    fail(job, error or HeatmapError(message, code="worker_lost"))
    return False
