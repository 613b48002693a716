"""Batching: which traces the worker decodes together.

A batch starts with the first job in the queue. If that job is too large, the rest of it goes back
in the queue. If there is room, waiting jobs of the same model join it, whoever sent them. A job whose edits
are costly shares no batch.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from django.conf import settings
from django.utils import timezone

from inference.hub.spec import ModelSpec
from inference.params import MAX_BATCH
from inference.plan import plan
from inference.requests import Request
from traces import storage
from traces.conf import site_limits
from traces.jobs import retry
from traces.jobs.costs import editing_cost, trace_cost
from traces.jobs.lease import Attempt
from traces.models import Job, Priority, TraceRow

# How far down the queue to look, in batches.
LOOK_AHEAD = 2
# A job may join if its traces are at most this many times as long as the first job's.
LENGTH_RATIO = 2
# About the work of decoding 64 tokens; see `traces.jobs.costs`.
MOST_SHARED_EDITING = 512


@dataclass(frozen=True)
class Size:
    """Every row of the decoder's cache is as long as the longest prompt and the longest answer together."""

    traces: int = 0
    known: int = 0
    new: int = 0
    cost: int = 0
    # That of the trace whose edits cost most.
    editing: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(
            self.traces + other.traces,
            max(self.known, other.known),
            max(self.new, other.new),
            self.cost + other.cost,
            max(self.editing, other.editing),
        )

    @property
    def length(self) -> int:
        return self.known + self.new

    @property
    def fits(self) -> bool:
        is_few = self.traces <= settings.HEATMAP_BATCH_TRACES
        return is_few and self.traces * self.length <= settings.HEATMAP_BATCH_TOKENS


def gather_batch(attempt: Attempt, spec: ModelSpec) -> dict[str, Request]:
    """Settle which traces the attempt holds, and give their requests by trace id."""
    requests = storage.load_requests(attempt.trace_ids)
    # After a failed attempt they go one at a time, which shows whose failure it was.
    most = 1 if attempt.job.lapses else len(requests)
    kept, size = _leading_part(list(requests.items())[:most], spec)
    if later := requests.keys() - kept.keys():
        attempt.write(partial(retry.put_off, attempt.job, later))
        attempt.job_of = dict.fromkeys(kept, attempt.job.pk)
    elif (
        attempt.job.priority == Priority.TRACE
        and not attempt.is_retry
        and size.editing <= MOST_SHARED_EDITING
    ):
        joining, offered = _companions(attempt.job, size, spec, attempt.most_cost)
        attempt.take(Job.objects.filter(pk__in=joining))
        kept |= {pk: request for pk, request in offered.items() if pk in attempt.job_of}
    return kept


def _leading_part(
    requests: Iterable[tuple[str, Request]], spec: ModelSpec
) -> tuple[dict[str, Request], Size]:
    """As many as fit in one batch, and at least one."""
    kept: dict[str, Request] = {}
    size = Size()
    for pk, request in requests:
        grown = size + _size_of(request, spec)
        if kept and not grown.fits:
            break
        kept[pk], size = request, grown
    return kept, size


def _companions(
    first: Job, size: Size, spec: ModelSpec, most_cost: float
) -> tuple[list[int], dict[str, Request]]:
    """The jobs that may join the first, in the queue's order, and their requests.

    A client's backlog, whose turn has not come, overtakes no job that cannot join. Nor does it make a
    batch larger than one job can be, so a newcomer waits for it no longer than for that.
    """
    longest = max(LENGTH_RATIO * size.length, settings.HEATMAP_BATCH_TOKENS // MAX_BATCH)
    waiting = Job.objects.waiting().filter(priority=first.priority).defer("payload")
    joining: list[int] = []
    requests: dict[str, Request] = {}
    has_passed, now = False, timezone.now()
    for job in waiting[: LOOK_AHEAD * settings.HEATMAP_BATCH_TRACES]:
        is_backlog = job.turn > now
        if not (size + Size(traces=1)).fits or (is_backlog and has_passed):
            break
        if job.model == first.model and job.answer_id is None and not (job.attempt or job.lapses):
            own = storage.load_requests(TraceRow.objects.filter(job=job).values_list("pk", flat=True))
            whole, own_size = _leading_part(own.items(), spec)
            grown = size + own_size
            has_room = grown.fits and not (is_backlog and grown.traces > MAX_BATCH)
            is_light = own_size.length <= longest and own_size.editing <= MOST_SHARED_EDITING
            if has_room and is_light and len(whole) == len(own) and grown.cost <= most_cost:
                joining.append(job.pk)
                requests |= own
                size = grown
                continue
        has_passed = True
    return joining, requests


def _size_of(request: Request, spec: ModelSpec) -> Size:
    try:
        planned = plan(request, spec, site_limits())
    except Exception:
        # The engine will meet the same error, and report it for this trace alone.
        return Size(traces=1)
    given = len(planned.given_ids)
    known, new = len(planned.prompt_ids) + given, planned.params.max_new_tokens - given
    return Size(1, known, new, trace_cost(planned), editing_cost(planned))
