"""The answers that are kept, and their bound. Only those that a worker can compute again are ever evicted."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from django.conf import settings
from django.db.models import Count, Max, QuerySet, Sum
from django.db.models.functions import Length

from traces import storage
from traces.models import Answer, TraceRow
from traces.trace.replaying import cannot_rerun

# A few at a time, so that no deletion holds up the site.
DELETE_BATCH = 20
logger = logging.getLogger(__name__)

# Evicting a little more than is needed spares the next questions the search.
KEPT_SHARE = 0.9


class StoredAnswer(NamedTuple):
    id: int
    size: int
    trace_ids: list[str]


def computed_answers() -> list[StoredAnswer]:
    """Those that a worker here computed, newest first."""
    rows = (
        _ready()
        .filter(is_imported=False)
        .order_by("-pk")
        .values_list("pk", Length("blob"), "trace", "second_trace")
    )
    return [StoredAnswer(pk, size, list(filter(None, trace_ids))) for pk, size, *trace_ids in rows]


def computed_answer_bytes() -> int:
    return _total_bytes(_ready().filter(is_imported=False))


def imported_answer_bytes(rows: QuerySet[TraceRow]) -> int:
    """Of the answers that came with these traces' archives."""
    return _total_bytes(_ready().filter(trace__in=rows, is_imported=True))


def answers_version(row: TraceRow) -> tuple[object, ...]:
    """A value that changes whenever the trace gains or loses a kept answer."""
    return tuple(_ready().filter(trace=row).aggregate(Count("pk"), Max("pk")).values())


def forget_answers(ids: Sequence[int]) -> None:
    for start in range(0, len(ids), DELETE_BATCH):
        # Without `only`, Django would load each blob to delete it.
        Answer.objects.filter(pk__in=ids[start : start + DELETE_BATCH]).only("pk").delete()


def _ready() -> QuerySet[Answer]:
    return Answer.objects.filter(trace__isnull=False, blob__isnull=False)


def _total_bytes(answers: QuerySet[Answer]) -> int:
    return answers.aggregate(size=Sum(Length("blob")))["size"] or 0


def evict_answers() -> None:
    """Past HEATMAP_KEPT_ANSWERS_MB, delete the oldest answers whose models this site still has."""
    bound = settings.HEATMAP_KEPT_ANSWERS_MB * 2**20
    if not bound or computed_answer_bytes() <= bound:
        return

    @cache
    def is_replayable(trace_id: str) -> bool:
        info = storage.load_part(TraceRow(pk=trace_id), "info")
        return info is not None and cannot_rerun(info) is None

    room, evicted = bound * KEPT_SHARE, []
    for answer in computed_answers():
        if all(map(is_replayable, answer.trace_ids)) and (room := room - answer.size) < 0:
            evicted.append(answer.id)
    if evicted:
        forget_answers(evicted)
        logger.info("answers evicted", extra={"count": len(evicted)})
