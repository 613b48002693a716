"""Writing the ZIP file as a stream. It holds one trace, or a few of a study's cases, at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import msgspec
from django.utils import timezone

from inference.format.bundle import ARCHIVE_SUFFIX, INDEX_NAME, Member, bundle_chunks
from traces import storage
from traces.access.ownership import owned_by
from traces.access.viewers import Viewer
from traces.accounts.export import layout
from traces.collections.contributions import exercise_of
from traces.collections.showing import items_of, own_address, show
from traces.errors import Conflict, NotFound
from traces.models import Collection, CollectionItem, Status, Study, StudyTrace, TraceRow
from traces.models.owned import AnyOwned, Owned, owned_kinds
from traces.studies.describe import definition_of, detail_of
from traces.studies.results import all_rows, cases_of, rows_csv
from traces.trace import exports


def exporter(viewer: Viewer) -> Viewer:
    """An account takes along only its own: what its browser owns may be the last user's."""
    return viewer if viewer.user_id is None else replace(viewer, browser="")


def own_traces(viewer: Viewer) -> list[TraceRow]:
    """The oldest first, with only what is needed to tell whether their download is heavy."""
    return list(TraceRow.objects.filter(owned_by(viewer)).only("step_count").order_by("created_at", "pk"))


def owns_anything(viewer: Viewer) -> bool:
    return any(kind._default_manager.filter(owned_by(viewer)).exists() for kind in owned_kinds())


def zip_chunks(viewer: Viewer, traces: list[TraceRow]) -> Iterator[bytes]:
    """The traces with their index, then the studies and the collections."""
    ids = [row.pk for row in traces]
    members = _trace_members(viewer, ids), _study_members(viewer), _collection_members(viewer)
    return bundle_chunks(chain(*members))


def _trace_members(viewer: Viewer, trace_ids: list[str]) -> Iterator[Member]:
    files = {}
    for row in _rows(TraceRow, trace_ids):
        try:
            exports.require_exportable(row)
            chunks = exports.archive(row)
        except (Conflict, NotFound):
            continue
        files[row.pk] = f"traces/trace-{row.pk}{ARCHIVE_SUFFIX}"
        yield Member(files[row.pk], row.created_at, chunks)
    opened = StudyTrace.objects.filter(study__in=Study.objects.filter(owned_by(viewer)))
    places = {
        one.trace_id: layout.StudyRowRecord(one.study_id, one.case, one.variant, one.label) for one in opened
    }
    records = (
        _trace_record(row, files.get(row.pk), places.get(row.pk)) for row in _rows(TraceRow, trace_ids)
    )
    yield Member(INDEX_NAME, timezone.now(), _lines(records))


def _trace_record(row: TraceRow, file: str | None, place: layout.StudyRowRecord | None) -> layout.TraceRecord:
    return layout.TraceRecord(
        **layout.owned_fields(row),
        status=Status(row.status),
        error=layout.ErrorRecord(row.error_code, row.error_message) if row.error_code else None,
        parent_id=row.parent_id,
        relation=row.relation,
        parent_step=row.parent_step,
        branch_token=row.branch_token,
        batch=row.batch,
        family=row.family,
        study_row=place,
        file=file,
        request=None if file else storage.load_request(row),
    )


def _study_members(viewer: Viewer) -> Iterator[Member]:
    for study in _rows(Study, _own_ids(Study, viewer)):
        definition = definition_of(study)
        files = {
            layout.DESCRIBED: [msgspec.json.encode(detail_of(viewer, study))],
            layout.TABLE: rows_csv(viewer, study),
            layout.DEFINITION: [msgspec.json.encode(definition)],
            layout.CASES: _lines(dict(zip(definition.columns, c, strict=True)) for c in cases_of(study)),
            layout.ROWS: _lines(row for _, row in all_rows(study)),
        }
        for ending, chunks in files.items():
            yield Member(f"studies/study-{study.pk}{ending}", study.created_at, chunks)


def _collection_members(viewer: Viewer) -> Iterator[Member]:
    for collection in _rows(Collection, _own_ids(Collection, viewer)):
        content = layout.owned_fields(collection) | {
            "instructions": collection.instructions,
            "exercise": exercise_of(collection),
            "is_open": bool(collection.contribution_key),
            "items": [_item(viewer, item) for item in items_of(collection)],
        }
        name = f"collections/collection-{collection.pk}.json"
        yield Member(name, collection.created_at, [msgspec.json.encode(content)])


def _item(viewer: Viewer, item: CollectionItem) -> dict[str, object]:
    """As the API gives it to the owner, with what an `ItemRecord` adds."""
    added = {"url": own_address(item, viewer), "agreed_visibility": item.agreed_visibility}
    return vars(show(item, viewer)) | added


def _lines(records: Iterable[object]) -> Iterator[bytes]:
    return (msgspec.json.encode(record) + b"\n" for record in records)


def _own_ids(kind: type[Owned], viewer: Viewer) -> list[str]:
    own = kind._default_manager.filter(owned_by(viewer))
    return list(own.order_by("created_at", "pk").values_list("pk", flat=True))


def _rows(kind: type[AnyOwned], ids: list[str]) -> Iterator[AnyOwned]:
    """Each is read when its turn comes: a download can take minutes, and some may be deleted meanwhile."""
    for pk in ids:
        yield from kind._default_manager.filter(pk=pk)
