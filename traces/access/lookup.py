"""Access control: what a viewer may read or change. Every route gets its trace, or its study, from here."""

import re
from typing import TypeVar

from msgspec.structs import replace

from inference.format.lazy import LazyTrace
from inference.format.trace import Trace
from traces import storage
from traces.access.viewers import Viewer
from traces.errors import Conflict, Forbidden, NotFound
from traces.models import Owned, TraceRow, Visibility
from traces.models.owned import AnyOwned

ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
Content = TypeVar("Content", Trace, LazyTrace)


def get_visible(kind: type[AnyOwned], viewer: Viewer, pk: str) -> AnyOwned:
    """The trace, study or the like, for anyone with its id. One that is closed to them does not exist."""
    row = kind._default_manager.in_bulk([pk]).get(pk) if ID.fullmatch(pk) else None
    if row is None or (is_closed(row) and not viewer.owns(row)):
        noun = kind._meta.verbose_name
        raise NotFound(f"There is no {noun} with this id. It may have been deleted, or be private.")
    return row


def get_own(kind: type[AnyOwned], viewer: Viewer, pk: str) -> AnyOwned:
    row = get_visible(kind, viewer, pk)
    if not viewer.owns(row):
        raise Forbidden(
            f"Only its owner may change this {kind._meta.verbose_name}: the browser or account that made it, "
            "or whoever sends its key in X-Manage-Key.",
            code="not_owner",
        )
    return row


def lock_own(kind: type[AnyOwned], viewer: Viewer, pk: str) -> AnyOwned:
    """As `get_own`, but changes to it take turns until the transaction ends."""
    if ID.fullmatch(pk):
        kind._default_manager.select_for_update().filter(pk=pk).exists()
    return get_own(kind, viewer, pk)


def get_trace(viewer: Viewer, trace_id: str) -> TraceRow:
    return get_visible(TraceRow, viewer, trace_id)


def is_closed(row: Owned) -> bool:
    """True if only its owner may read it."""
    return row.visibility == Visibility.PRIVATE or row.is_hidden


def visible_parent(viewer: Viewer, row: TraceRow) -> TraceRow | None:
    """The parent, if the viewer may know its id. An unlisted trace's id is all that protects it."""
    parent = TraceRow.objects.filter(pk=row.parent_id).first() if row.parent_id else None
    if parent is None or viewer.owns(parent):
        return parent
    # Whoever made the child had the parent's link.
    was_given = parent.visibility == Visibility.PUBLIC or viewer.owns(row)
    return parent if was_given and not is_closed(parent) else None


def load_ended(row: TraceRow, *extras: str) -> Trace:
    """The content of a trace that has ended with steps: done, or cut short with some of them kept."""
    require_ended(row)
    trace = storage.load_trace(row, *extras)
    if trace is None or not trace.steps:
        raise _no_steps(row)
    return _with_text(trace) if trace.info.text_offsets == [] else trace


def open_ended(row: TraceRow, *extras: str) -> LazyTrace:
    """As `load_ended`, for a reader that needs no more than a batch of tokens at a time."""
    require_ended(row)
    trace = storage.open_trace(row, *extras)
    if trace is None or not trace.steps[:1]:
        raise _no_steps(row)
    return _with_text(trace) if trace.info.text_offsets == [] else trace


def require_ended(row: TraceRow) -> None:
    if not row.is_finished:
        raise Conflict(f"This trace is still {row.status}. Wait until it has finished.", code="not_finished")


def _no_steps(row: TraceRow) -> Conflict:
    return Conflict(f"This trace has no steps: its status is {row.status}.", code="no_steps")


def _with_text(trace: Content) -> Content:
    """A trace that lost its worker has its steps, but the info from before the first of them."""
    text = "".join(token.text for token in trace.steps if not token.special)
    whole = (trace.info.generated_text or "") + text
    info = replace(trace.info, text=text, generated_text=whole, text_offsets=None, timing=None)
    return replace(trace, info=info)
