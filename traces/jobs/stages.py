"""Tells a job's watchers what it is waiting for."""

from collections.abc import Collection
from contextlib import suppress

from django.db.models import Q

from traces.jobs.lease import Attempt, LostJob
from traces.models import Answer, Job, Stage, TraceRow


def show_stage(attempt: Attempt, job: Job, stage: str) -> None:
    def store(job: Job) -> None:
        TraceRow.objects.unfinished().filter(job=job).update(stage=stage)
        Answer.objects.filter(job=job).update(stage=stage)

    # A load goes on although its job is gone, since the next one will want the model.
    with suppress(LostJob):
        attempt.write_one(job, store)


def show_downloads(aliases: Collection[str]) -> None:
    """For jobs that stay in the queue until their model is on this machine."""
    if not aliases:
        return
    jobs = Job.objects.waiting().filter(Q(model__in=aliases) | Q(second_model__in=aliases))
    for table in (TraceRow, Answer):
        untold = table.objects.filter(job__in=jobs, stage=Stage.QUEUED)
        if untold.exists():
            untold.update(stage=Stage.DOWNLOADING)
