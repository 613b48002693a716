"""Leaving the site: all that a user made as one file, and the end of an account."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import chain

import msgspec
from django.contrib.auth.models import User
from django.utils import timezone

from inference.format.bundle import ARCHIVE_SUFFIX, INDEX_NAME, Member, bundle_chunks
from inference.requests import Request
from traces import queue, storage
from traces.models import Collection, Study, TraceRow
from traces.models.owned import AnyOwned, Owned, owned_kinds
from traces.services import exports
from traces.services.access.ownership import owned_by
from traces.services.access.viewers import Viewer
from traces.services.collections.showing import items_of, show
from traces.services.errors import Conflict, NotFound
from traces.services.studies.describe import detail_of
from traces.services.studies.results import rows_csv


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


def owns_anything(viewer: Viewer) -> bool:
    return any(kind._default_manager.filter(owned_by(viewer)).exists() for kind in owned_kinds())


def bundle(viewer: Viewer, traces: list[TraceRow]) -> Iterator[bytes]:
    """A ZIP file of the traces with their index, then studies and collections. It holds one at a time."""
    ids = [row.pk for row in traces]
    return bundle_chunks(chain(_trace_members(ids), _study_members(viewer), _collection_members(viewer)))


def _trace_members(trace_ids: list[str]) -> Iterator[Member]:
    files = {}
    for row in _rows(TraceRow, trace_ids):
        try:
            exports.require_exportable(row)
            chunks = exports.archive(row)
        except (Conflict, NotFound):
            continue
        files[row.pk] = f"traces/trace-{row.pk}{ARCHIVE_SUFFIX}"
        yield Member(files[row.pk], row.created_at, chunks)
    index = (_index_line(row, files.get(row.pk)) for row in _rows(TraceRow, trace_ids))
    yield Member(INDEX_NAME, timezone.now(), index)


def _study_members(viewer: Viewer) -> Iterator[Member]:
    for study in _rows(Study, _own_ids(Study, viewer)):
        name = f"studies/study-{study.pk}"
        yield Member(f"{name}.json", study.created_at, [msgspec.json.encode(detail_of(viewer, study))])
        yield Member(f"{name}.csv", study.created_at, rows_csv(viewer, study))


def _collection_members(viewer: Viewer) -> Iterator[Member]:
    for collection in _rows(Collection, _own_ids(Collection, viewer)):
        content = {
            "title": collection.title,
            "description": collection.description,
            "instructions": collection.instructions,
            "exercise": json.loads(collection.exercise),
            "items": [show(item, viewer) for item in items_of(collection)],
        }
        name = f"collections/collection-{collection.pk}.json"
        yield Member(name, collection.created_at, [msgspec.json.encode(content)])


def _own_ids(kind: type[Owned], viewer: Viewer) -> list[str]:
    return list(kind._default_manager.filter(owned_by(viewer)).values_list("pk", flat=True))


def _rows(kind: type[AnyOwned], ids: list[str]) -> Iterator[AnyOwned]:
    """Each is read when its turn comes: a download can take minutes, and some may be deleted meanwhile."""
    for pk in ids:
        yield from kind._default_manager.filter(pk=pk)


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
