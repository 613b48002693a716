"""Leaving the site: all of a user's traces as one file, and the end of an account."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from django.contrib.auth.models import User
from django.utils import timezone

from inference.format.bundle import ARCHIVE_SUFFIX, INDEX_NAME, Member, bundle_chunks
from inference.requests import Request
from traces import queue, storage
from traces.models import TraceRow
from traces.services import exports
from traces.services.access.ownership import owned_by
from traces.services.access.viewers import Viewer
from traces.services.errors import Conflict, NotFound


class IndexLine(msgspec.Struct):
    """A trace with no steps yet has no archive, so `file` is null and its `request` is given instead."""

    id: str
    title: str
    created_at: datetime
    visibility: str
    status: str
    parent_id: str | None
    file: str | None
    request: Request | None


def own_traces(viewer: Viewer) -> list[TraceRow]:
    """The oldest first, with only what is needed to tell whether their download is heavy."""
    return list(TraceRow.objects.filter(owned_by(viewer)).only("step_count").order_by("created_at", "pk"))


def bundle(traces: list[TraceRow]) -> Iterator[bytes]:
    """A ZIP file of their archives and an index. One trace is in memory at a time."""
    return bundle_chunks(_members([row.pk for row in traces]))


def _members(trace_ids: list[str]) -> Iterator[Member]:
    files = {}
    for row in _rows(trace_ids):
        try:
            exports.require_exportable(row)
            chunks = exports.archive(row)
        except (Conflict, NotFound):
            continue
        files[row.pk] = f"traces/trace-{row.pk}{ARCHIVE_SUFFIX}"
        yield Member(files[row.pk], row.created_at, chunks)
    yield Member(INDEX_NAME, timezone.now(), (_index_line(r, files.get(r.pk)) for r in _rows(trace_ids)))


def _rows(trace_ids: list[str]) -> Iterator[TraceRow]:
    """Each is read when its turn comes: a download can take minutes, and some may be deleted meanwhile."""
    for trace_id in trace_ids:
        yield from TraceRow.objects.filter(pk=trace_id)


def _index_line(row: TraceRow, file: str | None) -> bytes:
    request = None if file else storage.load_request(row)
    line = IndexLine(
        row.pk, row.title, row.created_at, row.visibility, row.status, row.parent_id, file, request
    )
    return msgspec.json.encode(line) + b"\n"


def delete_account(user: User) -> None:
    """What it owns goes one at a time, so that jobs stop and no long transaction holds up the site."""
    for row in user.traces.only("job"):
        queue.remove(row)
    for study in user.study_set.only("pk"):
        queue.remove_study(study)
    user.delete()
