"""Batching: which traces the worker decodes together.

A batch starts with the first job in the queue. If that job is too large, the rest of it goes back
in the queue. If there is room, waiting jobs of the same model join it, whoever sent them. A job whose edits
are costly shares no batch.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings
from django.utils import timezone

from inference.hub.spec import ModelSpec
from inference.params import MAX_BATCH
from inference.plan import Plan, plan
from inference.requests import Request
from traces import storage
from traces.conf import site_limits
from traces.jobs import retry
from traces.jobs.costs import editing_cost, trace_cost
from traces.jobs.lease import Lease
from traces.models import Job, Priority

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
    def tokens(self) -> int:
        return self.traces * self.length

    @property
    def fits(self) -> bool:
        is_few = self.traces <= settings.HEATMAP_BATCH_TRACES
        return is_few and self.tokens <= settings.HEATMAP_BATCH_TOKENS


def gather_batch(
    lease: Lease, spec: ModelSpec, has_memory: Callable[[int], bool]
) -> tuple[dict[str, Request], dict[str, Plan], int]:
    """Settle which traces the lease holds. Gives their requests and plans by id, and the batch's cost.

    It counts as its costliest job: many visitors' short traces are not long work, however many they are.
    `has_memory` says whether the keys and values of so many tokens fit beside the work that is running.
    """
    requests = storage.load_requests(lease.trace_ids)
    # After a failed attempt they go one at a time, which shows whose failure it was.
    most = 1 if lease.job.lapses else len(requests)
    plans: dict[str, Plan] = {}
    kept, size = _leading_part(list(requests.items())[:most], spec, plans)
    costs = {lease.job.pk: size.cost}
    is_whole = not put_off_rest(lease, kept)
    if (
        is_whole
        and lease.job.priority == Priority.TRACE
        and not lease.is_retry
        and size.editing <= MOST_SHARED_EDITING
    ):
        joining, offered = _companions(lease.job, size, spec, lease.most_cost, plans, has_memory)
        lease.take(Job.objects.filter(pk__in=joining))
        costs |= joining
        kept |= {pk: request for pk, request in offered.items() if pk in lease.job_of}
    return kept, plans, max(costs[pk] for pk in lease.jobs)


def put_off_rest(lease: Lease, kept: Collection[str]) -> bool:
    """Move the job's other traces to a new job, behind those that wait now. Returns whether it had any."""
    job, later = lease.job, lease.trace_ids.difference(kept)

    def put_off() -> None:
        same = {name: getattr(job, name) for name in ("kind", "model", "client", "priority", "lapses")}
        rest = Job.objects.create(**same, turn=max(job.turn, timezone.now()))
        job.traces.filter(pk__in=later).update(job=rest)
        retry.requeue(rest)

    if later:
        lease.write(put_off)
        lease.job_of = dict.fromkeys(kept, job.pk)
    return bool(later)


def requests_of(job: Job) -> dict[str, Request]:
    return storage.load_requests(job.traces.values_list("pk", flat=True))


def first_batch_tokens(job: Job, spec: ModelSpec) -> int:
    return _leading_part(requests_of(job).items(), spec, {})[1].tokens


def _leading_part(
    requests: Iterable[tuple[str, Request]], spec: ModelSpec, plans: dict[str, Plan]
) -> tuple[dict[str, Request], Size]:
    """As many as fit in one batch, and at least one. It adds to `plans`."""
    kept: dict[str, Request] = {}
    size = Size()
    for pk, request in requests:
        # The engine will meet the same error, and report it for this trace alone.
        with suppress(Exception):
            plans[pk] = plan(request, spec, site_limits())
        grown = size + _size_of(plans.get(pk))
        if kept and not grown.fits:
            break
        kept[pk], size = request, grown
    return kept, size


def _companions(
    first: Job,
    size: Size,
    spec: ModelSpec,
    most_cost: float,
    plans: dict[str, Plan],
    has_memory: Callable[[int], bool],
) -> tuple[dict[int, int], dict[str, Request]]:
    """The jobs that may join the first, each with its cost, and their requests.

    A client's backlog, whose turn has not come, overtakes no job that cannot join. Nor does it make a
    batch larger than one job can be, so a newcomer waits for it no longer than for that.
    """
    longest = max(LENGTH_RATIO * size.length, settings.HEATMAP_BATCH_TOKENS // MAX_BATCH)
    waiting = Job.objects.waiting().filter(priority=first.priority).defer("payload")
    joining: dict[int, int] = {}
    requests: dict[str, Request] = {}
    has_passed, now = False, timezone.now()
    for job in waiting[: LOOK_AHEAD * settings.HEATMAP_BATCH_TRACES]:
        is_backlog = job.turn > now
        if not (size + Size(traces=1)).fits or (is_backlog and has_passed):
            break
        if (job.kind, job.model) == (first.kind, first.model) and not (job.attempt or job.lapses):
            own = requests_of(job)
            whole, own_size = _leading_part(own.items(), spec, plans)
            grown = size + own_size
            has_room = (
                grown.fits and has_memory(grown.tokens) and not (is_backlog and grown.traces > MAX_BATCH)
            )
            is_light = own_size.length <= longest and own_size.editing <= MOST_SHARED_EDITING
            if has_room and is_light and len(whole) == len(own) and grown.cost <= most_cost:
                joining[job.pk] = own_size.cost
                requests |= own
                size = grown
                continue
        has_passed = True
    return joining, requests


def _size_of(planned: Plan | None) -> Size:
    if planned is None:
        return Size(traces=1)
    given = len(planned.given_ids)
    known, new = len(planned.prompt_ids) + given, planned.params.max_new_tokens - given
    return Size(1, known, new, trace_cost(planned), editing_cost(planned))
