"""Deleting and cancelling a trace, which only its owner may do."""

from traces.access.lookup import get_own_trace
from traces.access.viewers import Viewer
from traces.errors import Conflict, NotFound
from traces.models import Status, TraceRow
from traces.trace import queue


def delete(viewer: Viewer, trace_id: str) -> None:
    """Branches stay whole: each has its own copy of the shared steps."""
    queue.remove(get_own_trace(viewer, trace_id))


def cancel(viewer: Viewer, trace_id: str) -> TraceRow:
    """Stop a trace and keep its steps so far. Cancelling twice is no error."""
    row = get_own_trace(viewer, trace_id)
    if row.status in (Status.DONE, Status.FAILED):
        raise Conflict(f"This trace has already ended: its status is {row.status}.", code="already_ended")
    try:
        queue.cancel(row)
    except TraceRow.DoesNotExist as error:
        raise NotFound("This trace has just been deleted.") from error
    return row
