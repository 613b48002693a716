"""Changing, deleting and cancelling a trace, which only its owner may do."""

from django.db import transaction
from django.db.models import QuerySet

from inference.fields import Data, by_name, without
from traces.access.lookup import get_own
from traces.access.ownership import owned_by
from traces.access.sharing import CHANGE_INPUT, CLOSE_COPIES, change_sharing, closes_copies
from traces.access.viewers import Viewer
from traces.errors import Conflict, NotFound
from traces.models import Status, TraceRow, Visibility
from traces.trace import queue

LISTED_COPIES = 100
TRACE_CHANGE_INPUT = CHANGE_INPUT | by_name(CLOSE_COPIES)


@transaction.atomic
def change(viewer: Viewer, trace_id: str, data: Data) -> TraceRow:
    row = change_sharing(TraceRow, viewer, trace_id, without(data, [CLOSE_COPIES.name]))
    if closes_copies(row, data):
        open_copies(viewer, row).update(visibility=Visibility.PRIVATE)
    return row


def open_copies(viewer: Viewer, row: TraceRow) -> QuerySet[TraceRow]:
    """The viewer's traces in the same tree that are not private. They repeat its text."""
    related = TraceRow.objects.filter(owned_by(viewer), family=row.family)
    return related.exclude(pk=row.pk).exclude(visibility=Visibility.PRIVATE).order_by("-created_at")


def delete(viewer: Viewer, trace_id: str) -> None:
    """Branches stay whole: each has its own copy of the shared steps."""
    queue.remove(get_own(TraceRow, viewer, trace_id))


def cancel(viewer: Viewer, trace_id: str) -> TraceRow:
    """Stop a trace and keep its steps so far. Cancelling twice is no error."""
    row = get_own(TraceRow, viewer, trace_id)
    if row.status in (Status.DONE, Status.FAILED):
        raise Conflict(f"This trace has already ended: its status is {row.status}.", code="already_ended")
    try:
        queue.cancel(row)
    except TraceRow.DoesNotExist as error:
        raise NotFound("This trace has just been deleted.") from error
    return row
