"""A trace that has ended, as files. They are built from the stored parts on each request."""

from collections.abc import Iterator

from django.urls import reverse

from inference.format.archive import Saved, write_archive
from inference.format.export import cannot_export, json_chunks
from inference.format.parts import PART_TYPES
from inference.format.table import csv_chunks, tokens_csv_chunks
from inference.format.trace import Trace
from traces import storage
from traces.models import Status, TraceRow
from traces.services.access.lookup import load_ended, open_ended
from traces.services.errors import Conflict
from traces.services.questions import exported_answers
from traces.services.replaying import cannot_rerun


def tokens_csv(row: TraceRow) -> Iterator[bytes]:
    _require_steps(row)
    trace = open_ended(row)
    return tokens_csv_chunks(trace.prompt_tokens, trace.steps)


def trace_json(row: TraceRow) -> Iterator[bytes]:
    trace = _load_ended(row, *PART_TYPES)
    if cannot_rerun(trace.info):
        # Sidecars are worked out on demand, so the links would lead nowhere.
        return json_chunks(trace)
    return json_chunks(trace, lambda step: reverse("api:sidecar", args=[row.pk, step]))


def trace_csv(row: TraceRow) -> Iterator[bytes]:
    return csv_chunks(_load_ended(row, "candidates"))


def archive(row: TraceRow) -> bytes:
    trace = _load_ended(row, *PART_TYPES)
    return write_archive(Saved(trace, row.title, storage.load_request(row), exported_answers(row)))


def cannot_export_json(row: TraceRow) -> str | None:
    """What the strict schema needs and this trace lacks. One that ran to its end here lacks nothing."""
    may_lack = row.is_imported or (row.is_finished and row.status != Status.DONE)
    trace = storage.open_trace(row, "candidates") if may_lack else None
    return cannot_export(trace) if trace else None


def file_name(row: TraceRow, extension: str) -> str:
    """A CSV has no column for the model, so its name is what says that it was ablated."""
    return f"trace-{row.pk}{'-ablated' if row.is_ablated else ''}.{extension}"


def _load_ended(row: TraceRow, *parts: str) -> Trace:
    _require_steps(row)
    return load_ended(row, *parts)


def _require_steps(row: TraceRow) -> None:
    """One that was cancelled, or failed part-way, exports the steps that it has."""
    if row.is_finished and row.status != Status.DONE and not storage.load_part(row, "steps"):
        raise Conflict(f"This trace has no steps to export: its status is {row.status}.", code="not_done")
