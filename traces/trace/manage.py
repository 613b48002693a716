"""Changing, deleting and cancelling a trace, which only its owner may do."""

from django.db import transaction

from inference.fields import Data, Field, Text, must_be, refuse_unknown
from traces.access.lookup import get_own_trace, lock_own
from traces.access.sharing import SHARING_FIELDS, parse_sharing
from traces.access.viewers import Viewer
from traces.errors import Conflict, NotFound
from traces.jobs import queue
from traces.models import Status, TraceRow
from traces.models.owned import TITLE_LENGTH, AnyOwned

CHANGE_INPUT = SHARING_FIELDS | {
    "title": Field("title", Text("The new title.", may_be_empty=False, max_length=TITLE_LENGTH), "")
}


def change(viewer: Viewer, trace_id: str, data: Data) -> TraceRow:
    return change_sharing(TraceRow, viewer, trace_id, data)


def change_sharing(kind: type[AnyOwned], viewer: Viewer, pk: str, data: Data) -> AnyOwned:
    """Set the title, the description or the visibility of a trace or anything else that is owned."""
    with transaction.atomic():
        row = lock_own(kind, viewer, pk)
        refuse_unknown(data, CHANGE_INPUT)
        sharing = parse_sharing(viewer, data, default=row.visibility)
        if "title" in data and sharing.title is None:
            raise must_be("title", "some text", data["title"])
        row.title, row.visibility = sharing.title or row.title, sharing.visibility
        if "description" in data:
            row.description = sharing.description
        row.save(update_fields=list(data))
    return row


def delete(viewer: Viewer, trace_id: str) -> None:
    remove(get_own_trace(viewer, trace_id))


def remove(row: TraceRow) -> None:
    """Delete with no check of ownership. Branches stay whole: each has its own copy of the shared steps."""
    queue.remove(row)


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
