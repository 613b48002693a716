"""Putting traces in the queue, and taking them out."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from inference.params import MAX_BATCH
from inference.requests import Request
from traces import storage
from traces.conf import site_catalog
from traces.errors import TooManyWaiters
from traces.jobs.broker import wake_worker
from traces.jobs.heartbeat import worker_available
from traces.jobs.waiting import polls, waiting_place
from traces.models import Job, Priority, Stage, Status, TraceRow
from traces.models.text import searchable

PICK_UP_SECONDS, FIRST_STEP_SECONDS = 0.08, 0.3


def add_job(*, model: str, client: str, priority: Priority, **fields: Any) -> Job:
    """Create a job, and wake a worker once it is committed.

    A client's first job takes its turn now, and each further one a whole time limit after the last.
    So a newcomer goes ahead of anyone's backlog, and yet no job waits for ever.
    """
    turn = timezone.now()
    last_turn = Job.objects.filter(client=client, priority=priority).aggregate(last=Max("turn"))["last"]
    if last_turn is not None:
        turn = max(turn, last_turn + timedelta(seconds=settings.HEATMAP_JOB_SECONDS))
    job = Job.objects.create(model=model, client=client, priority=priority, turn=turn, **fields)
    transaction.on_commit(partial(wake_worker, model))
    return job


def queue_traces(
    traces: Sequence[tuple[TraceRow, Request]], *, client: str, priority: Priority = Priority.TRACE
) -> Job:
    """Save new rows, to be made together as one job. The requests name one model, and have their seeds."""
    aliases = {request.params.model for _, request in traces}
    model = aliases.pop() if len(aliases) == 1 else None
    if model is None or len(traces) > MAX_BATCH:
        raise ValueError(f"A job takes 1 to {MAX_BATCH} requests that all name the same model.")
    with transaction.atomic():
        job = add_job(model=model, client=client, priority=priority)
        for row, request in traces:
            params = request.params
            row.job, row.client, row.model_label = job, client, model
            row.status, row.stage = Status.QUEUED, Stage.QUEUED
            row.is_ablated, row.is_scored = bool(params.ablate), params.is_scoring
            row.is_edited, row.is_from_server = bool(params.edits), site_catalog().is_behind_server(model)
            row.search_text = searchable((params.last_prompt or "")[: storage.SEARCHED_CHARACTERS])
            row.save(force_insert=True)
        storage.write_parts({row.pk: storage.pack_parts(request=request) for row, request in traces})
    return job


def wait_for_first_step(row: TraceRow) -> None:
    """Wait a moment if an idle worker takes the trace at once, so that its page can open with a token.

    A page that opens empty must load its scripts and poll before it can show one.
    """
    with suppress(TooManyWaiters), waiting_place():
        for waited in polls(FIRST_STEP_SECONDS if worker_available(row.model_label) else 0):
            stage = TraceRow.objects.filter(pk=row.pk).values_list("stage", flat=True).first()
            is_starting = stage == Stage.GENERATING or (stage == Stage.QUEUED and waited < PICK_UP_SECONDS)
            if not is_starting or "steps" in storage.part_names(row):
                return


def cancel(row: TraceRow) -> None:
    """End a trace that has not begun. One that has is ended by its worker, at the next token."""
    with transaction.atomic():
        # The job is locked first, as the worker does, so that the two cannot deadlock.
        job = Job.objects.select_for_update().filter(pk=row.job_id).first() if row.job_id else None
        unfinished = TraceRow.objects.unfinished().filter(pk=row.pk)
        unfinished.update(cancel_requested=True)
        not_begun = unfinished.exclude(stage__in=[Stage.GENERATING, Stage.PROBING])
        not_begun.update(status=Status.CANCELLED, stage="", job=None)
        if job is not None and not job.traces.unfinished().exists():
            job.delete()
    row.refresh_from_db()


def remove(row: TraceRow) -> None:
    """Delete a trace with its parts and answers. A worker that is making it stops."""
    with transaction.atomic():
        job = Job.objects.select_for_update().filter(pk=row.job_id).first() if row.job_id else None
        TraceRow.objects.filter(pk=row.pk).delete()
        if job is not None and not job.traces.unfinished().exists():
            job.delete()
