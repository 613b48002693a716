"""How much one client, one address and everyone together may queue or store."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db.models import Count, Q, QuerySet

from inference.format.model_size import size_factor
from inference.hub.spec import read_shape
from traces.access import meters, quota
from traces.access.downloads import require_may_download
from traces.access.viewers import CLIENTS_PER_ADDRESS, Viewer
from traces.conf import site_catalog
from traces.errors import Forbidden, LimitReached
from traces.models import Job, Study, TraceRow

QUEUE_RETRY_SECONDS = 5
# About 8,000 tokens of English, which take some 10 ms to tokenize.
LONG_TEXT_BYTES = 2**15
PREVIEWS_PER_LONG_TEXT = 4


@contextmanager
def admit(viewer: Viewer, cost: int = 1, *, queues: type[TraceRow | Study] | None = None) -> Iterator[None]:
    """Count `cost` new things, which are saved inside. It holds a lock, so do slow work first.

    `queues` is their kind, if they wait for a worker. An exception inside takes the count back.
    """
    require_may_run(viewer)
    quota.require_room(viewer)
    with meters.counting():
        if queues is Study:
            _check_room(viewer, Study.objects.unfinished(), cost, "studies")
        elif queues:
            _check_room(viewer, TraceRow.objects.unfinished().filter(is_example=False), cost, "traces")
        meters.charge(_rate_meters(viewer), cost)
        yield


@contextmanager
def room_in_queue(viewer: Viewer, aliases: Collection[str]) -> Iterator[None]:
    """For a call's traces, which are saved inside. A call has its own rate limit, and runs past the quota."""
    with meters.counting():
        _check_room(viewer, TraceRow.objects.unfinished().filter(is_example=False), len(aliases), "traces")
        check_queued_work(viewer, aliases)
        yield


def admit_addition(viewer: Viewer, *, grows: bool = True) -> None:
    """Count a write to something that exists. Call it inside the transaction that makes the write."""
    if grows:
        quota.require_room(viewer)
    with meters.counting():
        meters.charge(_rate_meters(viewer))


def admit_question(viewer: Viewer, aliases: Collection[str]) -> None:
    """Count a job on these models that makes no trace. Call it inside the transaction that creates it."""
    for alias in aliases:
        require_may_download(viewer, site_catalog().get(alias))
    quota.require_disk_space(viewer)
    with meters.counting():
        _check_room(viewer, Job.objects.exclude(answer=None), 1, "calls")
        _check_work(viewer, Job.objects.exclude(answer=None), "model", aliases, "calls")
        meters.charge(_rate_meters(viewer))


def admit_call(viewer: Viewer) -> None:
    """Count an application's call. It has a rate of its own, far above a person's."""
    with meters.counting():
        meters.charge(_meters(viewer, settings.HEATMAP_CALL_LIMIT, "calls", prefix="call:"))


def check_queued_work(viewer: Viewer, aliases: Collection[str]) -> None:
    """For new traces, each with its model's alias. Call it inside `admit`."""
    _check_work(viewer, TraceRow.objects.unfinished(), "model_label", aliases, "traces")


def check(viewer: Viewer) -> None:
    """Refuse an import or a study that has no room or allowance left, before its file is read."""
    require_may_run(viewer)
    quota.require_room(viewer)
    meters.check(_rate_meters(viewer))


def is_long_text(*texts: str | None) -> bool:
    return _size(texts) > LONG_TEXT_BYTES


def _size(texts: Iterable[str | None]) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts if text)


def admit_text(viewer: Viewer, *texts: str | None) -> None:
    """Count a long text before it is tokenized. It stays counted if the request is then refused."""
    admit_bytes(viewer, _size(texts))


def admit_bytes(viewer: Viewer, size: int) -> None:
    """As `admit_text`, for texts that are still in a file or in the database."""
    if size > LONG_TEXT_BYTES:
        with meters.counting():
            meters.charge(_meters(viewer, settings.HEATMAP_LONG_TEXT_LIMIT, "long texts", prefix="text:"))


def admit_study_check(viewer: Viewer, size: int = 0) -> None:
    """Count a preview of a study, or with `size` the bytes that checking one tokenizes.

    A form asks for a preview at each pause in typing, so there may be more of them than of long texts.
    """
    if (rate := settings.HEATMAP_LONG_TEXT_LIMIT) is not None:
        limit = PREVIEWS_PER_LONG_TEXT * rate[0]
        with meters.counting():
            counted = _meters(viewer, (limit, rate[1]), "previews of a study", prefix="preview:")
            meters.charge(counted, min(max(1, size // LONG_TEXT_BYTES), limit - 1))


def require_may_run(viewer: Viewer) -> None:
    if not viewer.may_run:
        message = "This site makes traces only for accounts. Sign in, or send an API token."
        raise Forbidden(message, code="account_required")


def _rate_meters(viewer: Viewer) -> list[meters.Meter]:
    return _meters(viewer, settings.HEATMAP_RATE_LIMIT, "requests")


def _meters(
    viewer: Viewer, rate: tuple[int, int] | None, counts: str, prefix: str = ""
) -> list[meters.Meter]:
    if rate is None or viewer.is_operator:
        return []
    limit, seconds = rate
    address = f"{prefix}address:{viewer.address_hash}"
    return [
        meters.Meter(f"{prefix}client:{viewer.client}", limit, seconds, counts, "client"),
        meters.Meter(address, limit * CLIENTS_PER_ADDRESS, seconds, counts, "address"),
    ]


def _check_work(viewer: Viewer, waiting: QuerySet, column: str, aliases: Collection[str], noun: str) -> None:
    """Work on a large model counts several times. A client with nothing unfinished may send any request."""
    own = list(waiting.filter(client=viewer.client).values_list(column, flat=True))
    if viewer.is_operator or not own:
        return
    counts, limit = Counter([*own, *aliases]), settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT
    factors = {alias: _size_factor(alias) for alias in counts}
    work = sum(counts[alias] * factors[alias] for alias in counts)
    if work > max(limit, counts.total()):
        largest = max(factors, key=factors.__getitem__)
        raise LimitReached(
            f"The limit is {limit} unfinished {noun} for each client, and one on {largest} counts as "
            f"{factors[largest]}; this would make {work}. Wait for some to finish.",
            retry_after=QUEUE_RETRY_SECONDS,
            code="too_many_unfinished",
        )


def _size_factor(alias: str) -> int:
    entry = site_catalog().entries.get(alias)
    shape = entry and read_shape(entry)
    return size_factor(shape) if shape else 1


def _check_room(viewer: Viewer, waiting: QuerySet, cost: int, noun: str) -> None:
    if viewer.is_operator:
        return
    counts = waiting.aggregate(everyone=Count("pk"), own=Count("pk", filter=Q(client=viewer.client)))
    for used, limit, whom, code in (
        (counts["own"], settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT, "for each client", "too_many_unfinished"),
        (counts["everyone"], settings.HEATMAP_MAX_UNFINISHED, "on this site", "queue_full"),
    ):
        if used + cost > limit:
            raise LimitReached(
                f"The limit is {limit} unfinished {noun} {whom}; this would make {used + cost}. "
                "Wait for some to finish.",
                retry_after=QUEUE_RETRY_SECONDS,
                code=code,
            )
