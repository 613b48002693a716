"""Putting traces in the queue, their position in it, and taking them out."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools.func import ttl_cache
from django.db import transaction
from django.db.models import Q

from inference.params import MAX_BATCH
from inference.requests import Request
from traces import storage
from traces.conf import site_catalog
from traces.errors import TooManyWaiters
from traces.jobs.heartbeat import worker_available
from traces.jobs.queue import add_job
from traces.jobs.waiting import polls, waiting_place
from traces.models import Job, Priority, Stage, Status, TraceRow
from traces.models.text import searchable

PICK_UP_SECONDS, FIRST_STEP_SECONDS = 0.08, 0.3
# A poll takes a core from the model, so the watchers of all the jobs together make about this many.
POLLS_PER_SECOND, LONGEST_POLL_SECONDS = 10, 3
RECENT_SECONDS = 1


def queue_traces(
    traces: Sequence[tuple[TraceRow, Request]], *, client: str, priority: Priority = Priority.TRACE
) -> Job:
    """Save new rows, to be made together as one job. The requests name one model, and have their seeds."""
    aliases = {request.params.model for _, request in traces}
    model = aliases.pop() if len(aliases) == 1 else None
    if model is None or len(traces) > MAX_BATCH:
        raise ValueError(f"A job takes 1 to {MAX_BATCH} requests that all name the same model.")
    with transaction.atomic():
        job = add_job("trace", model=model, client=client, priority=priority)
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


class QueueState(NamedTuple):
    queue_position: int | None
    worker_available: bool
    poll_seconds: float | None


def queue_state(row: TraceRow) -> QueueState:
    """A running trace is polled many times a second, so this may be up to a second old."""
    return _recent_queue_state(row) if row.status == Status.RUNNING else _queue_state(row)


def _queue_state(row: TraceRow) -> QueueState:
    return QueueState(queue_position(row), worker_available(row.model_label), _poll_seconds(row))


_recent_queue_state = ttl_cache(ttl=RECENT_SECONDS)(_queue_state)


def queue_position(row: TraceRow) -> int | None:
    """1 for the next job to start; None for a trace that is not waiting."""
    if row.status != Status.QUEUED:
        return None
    job = Job.objects.filter(traces=row).first()
    if job is None:
        return None
    is_earlier = Q(turn__lt=job.turn) | Q(turn=job.turn, pk__lt=job.pk)
    is_ahead = Q(priority__lt=job.priority) | Q(is_earlier, priority=job.priority)
    # Models behind servers have a worker of their own, and so a line of their own.
    served = Q(model__in=site_catalog().server_aliases)
    in_line = served if site_catalog().is_behind_server(job.model) else ~served
    return Job.objects.waiting().filter(is_ahead, in_line).count() + 1


def _poll_seconds(row: TraceRow) -> float | None:
    """How long a trace's watcher should pause, given how many other jobs have one. None once it has ended."""
    if row.is_finished:
        return None
    others = Job.objects.filter(priority=Priority.TRACE).exclude(pk=row.job_id or 0).count()
    return min(others / POLLS_PER_SECOND, LONGEST_POLL_SECONDS)
