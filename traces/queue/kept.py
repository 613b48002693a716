"""The answers that are kept: how much room they take, and deleting them."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count, Max, Q, QuerySet, Sum
from django.db.models.functions import Length

from traces.models import Answer, TraceRow

# Release 1.0.0 did not mark its answers, so all of those on an imported trace count as the file's.
COMPUTED_HERE = Q(is_computed=True) | Q(trace__is_imported=False)
# A few at a time, so that no deletion holds up the site.
DELETE_BATCH = 20


class StoredAnswer(NamedTuple):
    id: int
    size: int
    trace_ids: list[str]


def computed_answers() -> list[StoredAnswer]:
    """Those that a worker here computed, newest first."""
    rows = (
        _ready()
        .filter(COMPUTED_HERE)
        .order_by("-pk")
        .values_list("pk", Length("blob"), "trace", "second_trace")
    )
    return [StoredAnswer(pk, size, list(filter(None, trace_ids))) for pk, size, *trace_ids in rows]


def computed_answer_bytes() -> int:
    return _total_bytes(_ready().filter(COMPUTED_HERE))


def imported_answer_bytes(rows: QuerySet[TraceRow]) -> int:
    """Of the answers that came with these traces' archives."""
    return _total_bytes(_ready().filter(trace__in=rows.filter(is_imported=True), is_computed=False))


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
