"""Where a trace stands: its place in the queue, whether a worker is there, and when to ask again."""

from typing import NamedTuple

from cachetools.func import ttl_cache
from django.db.models import Q

from traces.conf import site_catalog
from traces.jobs.heartbeat import worker_available
from traces.models import Job, Priority, Status, TraceRow

# A poll takes a core from the model, so the watchers of all the jobs together make about this many.
POLLS_PER_SECOND, LONGEST_POLL_SECONDS = 10, 3
RECENT_SECONDS = 1


class Standing(NamedTuple):
    queue_position: int | None
    worker_available: bool
    poll_seconds: float | None


def standing(row: TraceRow) -> Standing:
    """A running trace is polled many times a second, so its standing may be up to a second old."""
    return _recent_standing(row) if row.status == Status.RUNNING else _standing(row)


def _standing(row: TraceRow) -> Standing:
    return Standing(queue_position(row), worker_available(row.model_label), _poll_seconds(row))


_recent_standing = ttl_cache(ttl=RECENT_SECONDS)(_standing)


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
