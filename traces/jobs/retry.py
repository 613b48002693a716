"""Failing, retrying and requeueing jobs. Call these with the job's row locked."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from inference.errors import HeatmapError
from traces.jobs.broker import wake_worker
from traces.models import Answer, Job, Stage, Status
from traces.models.text import storable
from traces.studies.queue import end_study

MAX_ATTEMPTS = 2
# Long enough for all who wait to hear of it. After that, asking again tries again.
FAILED_ANSWER_LIFETIME = timedelta(seconds=30)


def time_limit_error() -> HeatmapError:
    return HeatmapError(
        f"This ran past the limit of {settings.HEATMAP_JOB_SECONDS:g} seconds for one job. "
        "Ask for fewer tokens, layers or probes.",
        code="time_limit",
    )


def error_columns(error: HeatmapError) -> dict[str, str]:
    return {"error_code": error.code, "error_message": storable(error.message)}


def fail(job: Job, error: HeatmapError) -> None:
    """End all that is left of a job. What it has stored so far stays."""
    _end_cancelled(job)
    job.traces.unfinished().update(status=Status.FAILED, stage="", **error_columns(error))
    expires_at = Coalesce("expires_at", Now() + FAILED_ANSWER_LIFETIME)
    Answer.objects.filter(job=job).update(stage="", expires_at=expires_at, **error_columns(error))
    if job.study_id is not None:
        end_study(job.study_id, Status.FAILED, **error_columns(error))
    Job.objects.filter(pk=job.pk).delete()


def requeue(job: Job) -> None:
    """Put a job back, in the place that it had."""
    _end_cancelled(job)
    remaining = job.traces.unfinished().update(status=Status.QUEUED, stage=Stage.QUEUED)
    if remaining + Answer.objects.filter(job=job).update(stage=Stage.QUEUED) or job.study_id is not None:
        Job.objects.filter(pk=job.pk).update(lease_until=None, worker="")
        transaction.on_commit(partial(wake_worker, job.model))
    else:
        Job.objects.filter(pk=job.pk).delete()


def put_off(job: Job, trace_ids: Collection[str]) -> None:
    """Move some of a job's traces to a new job, behind those that are waiting now."""
    rest = Job.objects.create(
        model=job.model,
        client=job.client,
        priority=job.priority,
        turn=max(job.turn, timezone.now()),
        lapses=job.lapses,
    )
    job.traces.filter(pk__in=trace_ids).update(job=rest)
    requeue(rest)


def retry_or_fail(job: Job, error: HeatmapError | None = None) -> bool:
    """After a failed attempt, by default one whose lease lapsed. Returns whether the job gets another."""
    lapses = job.lapses + 1
    if lapses < MAX_ATTEMPTS:
        Job.objects.filter(pk=job.pk).update(lapses=lapses)
        requeue(job)
        return True
    message = (
        f"The worker stopped, or could not store its results, on each of {MAX_ATTEMPTS} attempts. "
        "It may have run out of memory: try fewer tokens or probes, or a smaller model."
    )
    fail(job, error or HeatmapError(message, code="worker_lost"))
    return False


def _end_cancelled(job: Job) -> None:
    job.traces.unfinished().filter(cancel_requested=True).update(status=Status.CANCELLED, stage="", job=None)
