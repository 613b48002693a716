"""Traces in the account export: an archive of each, and an index with their states and lineage."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Annotated

from django.db import transaction
from django.utils import timezone
from msgspec import Meta, Struct

from inference.errors import HeatmapError
from inference.format.archive import Saved
from inference.format.bundle import ARCHIVE_SUFFIX, INDEX_NAME, Member
from inference.format.readers.bundle_zip import Bundle
from inference.format.readers.limits import MAX_TRACES, BadFile
from inference.params import params_as_request, parse_params
from inference.requests import Request
from traces import storage
from traces.access.export import (
    Copies,
    Copy,
    ErrorRecord,
    Index,
    OwnedRecord,
    each_row,
    error_columns,
    json_lines,
    own_ids,
    owned_fields,
)
from traces.access.ownership import owned_by
from traces.access.viewers import Viewer
from traces.errors import Conflict, NotFound
from traces.models import Status, Study, StudyTrace, TraceRow, Visibility
from traces.models.owned import new_id
from traces.models.text import searchable, storable
from traces.trace import exports
from traces.trace.imports import store_imported, title_of

# Of archives' JSON. It keeps memory small, and each transaction short.
BYTES_STORED_AT_ONCE = 2**22


class StudyRowRecord(Struct):
    """The row of a study that a trace was opened as."""

    study_id: str
    case: Index
    variant: Index
    label: str


class TraceRecord(OwnedRecord, kw_only=True):
    """A line of the index. A trace that has not ended with steps has no `file`, and has its `request`."""

    status: Status
    error: ErrorRecord | None = None
    parent_id: str | None
    relation: Annotated[str, Meta(max_length=10)] = ""
    parent_step: Index | None = None
    branch_token: str = ""
    batch: str = ""
    family: str = ""
    is_call: bool = False
    study_row: StudyRowRecord | None = None
    file: str | None
    request: Request | None


# A trace's line of the index, and the name of its archive. Either may be missing.
Listed = tuple[TraceRecord | None, str | None]


def trace_members(viewer: Viewer) -> Iterator[Member]:
    trace_ids, files = own_ids(TraceRow, viewer), {}
    for row in each_row(TraceRow, trace_ids):
        try:
            exports.require_exportable(row)
            chunks = exports.archive(row)
        except (Conflict, NotFound):
            continue
        files[row.pk] = f"traces/trace-{row.pk}{ARCHIVE_SUFFIX}"
        yield Member(files[row.pk], row.created_at, chunks)
    opened = StudyTrace.objects.filter(study__in=Study.objects.filter(owned_by(viewer)))
    places = {one.trace_id: StudyRowRecord(one.study_id, one.case, one.variant, one.label) for one in opened}
    rows = each_row(TraceRow, trace_ids, at_once=100)
    records = (_trace_record(row, files.get(row.pk), places.get(row.pk)) for row in rows)
    yield Member(INDEX_NAME, timezone.now(), json_lines(records))


def _trace_record(row: TraceRow, file: str | None, place: StudyRowRecord | None) -> TraceRecord:
    return TraceRecord(
        **owned_fields(row),
        status=Status(row.status),
        error=ErrorRecord(row.error_code, row.error_message) if row.error_code else None,
        parent_id=row.parent_id,
        relation=row.relation,
        parent_step=row.parent_step,
        branch_token=row.branch_token,
        batch=row.batch,
        family=row.family,
        is_call=row.is_call,
        study_row=place,
        file=file,
        request=None if file else storage.load_request(row),
    )


def listed_traces(bundle: Bundle) -> list[Listed]:
    """In the order of the index, which has a parent before its branches."""
    archives = {name: PurePosixPath(name).name for name in bundle.archive_names()}
    by_file = {file: name for name, file in archives.items()}
    listed: list[Listed] = []
    for index in bundle.names(INDEX_NAME):
        for record in bundle.records(index, TraceRecord):
            bundle.count(1, 50 * MAX_TRACES, "lines of an index")
            name = by_file.pop(PurePosixPath(record.file or "").name, None)
            # An archive that the index names may have been left out, to import the rest in a later part.
            if name or not record.file:
                listed.append((record, name))
                archives.pop(name or "", None)
    return listed + [(None, name) for name in archives]


def restore_traces(copies: Copies, found: Sequence[Listed]) -> None:
    groups: defaultdict[str, str] = defaultdict(new_id)
    has_index, waiting = bool(copies.bundle.names(INDEX_NAME)), _Waiting(copies.bundle)
    for given, name in found:
        saved = copies.bundle.archive(name) if name else None
        record = given or _unindexed_record(saved, is_secret=has_index)
        if saved is None and record.request is None:
            copies.warn(record, "trace", "was not restored: the file has neither its steps nor its request.")
            continue
        if record.parent_id and waiting.holds(record.parent_id):
            waiting.store()
        lineage = _lineage(copies, record, groups)
        row = copies.new(TraceRow, record, is_call=record.is_call, **lineage, **error_columns(record.error))
        if saved is not None:
            row.title = title_of(saved, copies.chosen.title, "", is_alone=len(found) == 1)
            copies.descriptions[row.pk] = copies.descriptions[row.pk] or saved.description
            copies.warnings += saved.trace.info.warnings
            waiting.add(record, row, saved)
        elif record.request is not None:
            _store_request(row, record.request, record.status)
        if record.study_row:
            waiting.store()
            _link_to_study(copies, record, row)
    waiting.store()


class _Waiting:
    """Small archives are stored several at a time, since the queries cost more than the traces do."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._held: list[tuple[TraceRecord, TraceRow, Saved]] = []
        self._stored_bytes = self._bundle.bytes_read

    def holds(self, old_id: str) -> bool:
        return any(record.id == old_id for record, _, _ in self._held)

    def add(self, record: TraceRecord, row: TraceRow, saved: Saved) -> None:
        self._held.append((record, row, saved))
        if self._bundle.bytes_read - self._stored_bytes > BYTES_STORED_AT_ONCE:
            self.store()

    def store(self) -> None:
        held, self._held, self._stored_bytes = self._held, [], self._bundle.bytes_read
        if held:
            store_imported([(row, saved) for _, row, saved in held])
        for record, row, _ in held:
            if record.status in (Status.FAILED, Status.CANCELLED):
                row.status = record.status
                row.save(update_fields=["status"])


def _unindexed_record(saved: Saved | None, *, is_secret: bool) -> TraceRecord:
    """For an archive that no index names. Beside an index it may have been renamed, so it stays private."""
    is_private = is_secret or saved is None or saved.is_private
    visibility = Visibility.PRIVATE if is_private else Visibility.UNLISTED
    return TraceRecord(
        title="", visibility=visibility, status=Status.DONE, parent_id=None, file=None, request=None
    )


def _lineage(copies: Copies, record: TraceRecord, groups: defaultdict[str, str]) -> dict[str, object]:
    """`groups` gives each batch and family its new id, so that no file can join someone else's."""
    columns: dict[str, object] = {
        name: groups[old] for name, old in (("batch", record.batch), ("family", record.family)) if old
    }
    parent = copies.row_of(TraceRow, record.parent_id)
    if parent and not record.relation:
        copies.warnings.append(
            "The file does not say how branches came from their parents, so each stands alone."
        )
    if parent is None or not record.relation or (record.parent_step or 0) > parent.step_count:
        return columns
    return columns | {
        "parent": parent,
        "family": parent.family,
        "relation": storable(record.relation),
        "parent_step": record.parent_step,
        "branch_token": record.branch_token[:80],
    }


def _store_request(row: TraceRow, request: Request, status: Status) -> None:
    """A trace with no steps. One that was waiting or running is cancelled, since an import runs nothing."""
    params = request.params
    kept = request.prefix.step_ids if request.prefix else request.reported.steps if request.reported else ()
    try:
        parse_params(params_as_request(params), given_steps=len(kept))
    except HeatmapError as error:
        raise BadFile(f"{INDEX_NAME}: the request of “{row.title[:80]}” is not valid. {error}") from error
    row.status = Status.FAILED if status == Status.FAILED else Status.CANCELLED
    row.model_label, row.is_imported = params.model or "", True
    row.is_ablated, row.is_edited, row.is_scored = bool(params.ablate), bool(params.edits), params.is_scoring
    row.search_text = searchable((params.last_prompt or "")[: storage.SEARCHED_CHARACTERS])
    parts = storage.pack_parts(request=request)
    with transaction.atomic():
        row.save(force_insert=True)
        storage.write_parts({row.pk: parts})


def _link_to_study(copies: Copies, record: TraceRecord, row: TraceRow) -> None:
    """As when the row is opened, the study's key manages the trace, and closing the study closes it too."""
    place = record.study_row
    copy = copies.of(Study, place.study_id) if place else None
    if place is None or copy is None or not isinstance(study := copy.row, Study):
        return
    if place.case < study.case_count and place.variant < study.variant_count:
        label = storable(place.label)
        StudyTrace.objects.create(trace=row, study=study, case=place.case, variant=place.variant, label=label)
        row.manage_key_hash = study.manage_key_hash
        row.save(update_fields=["manage_key_hash"])
        copies.made[-1] = Copy(row, copy.manage_key, copies.made[-1].was_public)
