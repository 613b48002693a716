"""A finished trace as files. They are built from the stored parts each time that they are asked for."""

from collections.abc import Iterator

from django.urls import reverse

from inference.format.archive import Saved, write_archive
from inference.format.export import cannot_export, json_chunks
from inference.format.parts import PART_TYPES
from inference.format.table import csv_chunks
from inference.format.trace import Trace
from traces import storage
from traces.models import Status, TraceRow
from traces.services.access.lookup import load_ended
from traces.services.errors import Conflict
from traces.services.questions import exported_answers
from traces.services.replaying import cannot_rerun


def trace_json(row: TraceRow) -> Iterator[bytes]:
    trace = _load_done(row, *PART_TYPES)
    if cannot_rerun(trace.info):
        # Sidecars are worked out on demand, so the links would lead nowhere.
        return json_chunks(trace)
    return json_chunks(trace, lambda step: reverse("api:sidecar", args=[row.pk, step]))


def trace_csv(row: TraceRow) -> Iterator[bytes]:
    return csv_chunks(_load_done(row, "candidates"))


def archive(row: TraceRow) -> bytes:
    trace = _load_done(row, *PART_TYPES)
    return write_archive(Saved(trace, row.title, storage.load_request(row), exported_answers(row)))


def cannot_export_json(row: TraceRow) -> str | None:
    """What the strict schema needs and this import lacks. A trace that was made here lacks nothing."""
    trace = storage.load_trace(row, "candidates") if row.is_imported else None
    return cannot_export(trace) if trace else None


def file_name(row: TraceRow, extension: str) -> str:
    """A CSV has no column for the model, so its name is what says that it was ablated."""
    return f"trace-{row.pk}{'-ablated' if row.is_ablated else ''}.{extension}"


def _load_done(row: TraceRow, *parts: str) -> Trace:
    if row.is_finished and row.status != Status.DONE:
        raise Conflict(
            f"Only a trace that is done can be exported; this one is {row.status}.", code="not_done"
        )
    return load_ended(row, *parts)
