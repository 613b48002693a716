"""A trace that has ended, as files. Each streams from the stored parts, and never holds them unpacked."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse
from msgspec.structs import asdict

from inference.format.archive import MAX_ANSWER_BYTES, MAX_ANSWERS, archive_chunks
from inference.format.export import cannot_export, json_chunks
from inference.format.parts import PART_TYPES, Chunks, encoded_chunks, unpack, unpacked_chunks
from inference.format.table import csv_chunks, tokens_csv_chunks
from inference.format.trace import Info, Trace
from inference.questions import Question
from traces import storage
from traces.access.lookup import is_closed, load_ended, open_ended, require_ended
from traces.errors import Conflict
from traces.jobs import answer_cache
from traces.jobs.answer_cache import cached_answers
from traces.models import Status, TraceRow
from traces.render.offline import BULKY_PARTS, offline_chunks
from traces.trace.questions import completed
from traces.trace.replaying import cannot_rerun
from traces.web.responses import revalidated, streamed

# A long text's matrices take megabytes each, and the file must stay one that a browser can open.
MAX_OFFLINE_ANSWER_BYTES = 30 * 2**20


def require_exportable(row: TraceRow) -> None:
    """One that was cancelled, or failed part-way, exports the steps that it has."""
    require_ended(row)
    if row.status != Status.DONE and not storage.load_part(row, "steps") and not _failed_call(row):
        raise Conflict(f"This trace has no steps to export: its status is {row.status}.", code="not_done")


def _failed_call(row: TraceRow) -> Info | None:
    """The info of a recorded or imported call that failed. Its archive keeps that, even with no steps."""
    info = storage.load_part(row, "info") if row.status == Status.FAILED else None
    return info if info and info.error is not None else None


def tokens_csv(row: TraceRow) -> Iterator[bytes]:
    return tokens_csv_chunks(open_ended(row))


def trace_json(row: TraceRow) -> Iterator[bytes]:
    trace = Trace(**asdict(open_ended(row, "candidates")) | storage.open_probes(row))
    if cannot_rerun(trace.info):
        # Sidecars are computed on demand, so the links would lead nowhere.
        return json_chunks(trace)
    return json_chunks(trace, lambda step: reverse("api:sidecar", args=[row.pk, step]))


def trace_csv(row: TraceRow) -> Iterator[bytes]:
    return csv_chunks(open_ended(row, "candidates"))


def archive(row: TraceRow) -> Iterator[bytes]:
    """An account's export makes thousands of these, so a whole trace's parts are read in one query."""
    blobs = storage.read_blobs(row, *PART_TYPES, "request")
    parts: dict[str, Chunks] = {name: unpacked_chunks(blobs[name]) for name in PART_TYPES if name in blobs}
    info = unpack(blobs["info"], Info) if row.status == Status.DONE and "info" in blobs else None
    if info is None or not info.text or info.text_offsets == []:
        info = _failed_call(row) or open_ended(row).info
    parts["info"] = encoded_chunks(info)
    answers = _kept_answers(row, MAX_ANSWER_BYTES)
    return archive_chunks(
        parts, row.title, storage.request_among(blobs), answers, row.description, is_closed(row)
    )


def offline_page(row: TraceRow) -> Iterator[bytes]:
    answers = _kept_answers(row, MAX_OFFLINE_ANSWER_BYTES)
    return offline_chunks(
        open_ended(row), row.title, _stored_json(row, *BULKY_PARTS), answers, row.description
    )


def cannot_export_json(row: TraceRow) -> str | None:
    """What the strict schema needs and this trace lacks. A local model's whole run lacks nothing."""
    may_lack = row.is_imported or (row.is_finished and row.status != Status.DONE)
    may_lack = may_lack or (row.is_finished and storage.load_part(row, "info").server is not None)
    trace = storage.open_trace(row, "candidates") if may_lack else None
    return cannot_export(trace) if trace else None


def download(
    request: HttpRequest,
    row: TraceRow,
    export: Callable[[TraceRow], Iterable[bytes]],
    content_type: str,
    extension: str,
) -> HttpResponseBase:
    # A CSV has no column for the model, so its name is what says that it was ablated or edited.
    name = f"trace-{row.pk}{'-ablated' * row.is_ablated}{'-edited' * row.is_edited}.{extension}"
    respond = partial(streamed, request, [row], partial(export, row), content_type, name)
    return revalidated(request, [row], respond, answer_cache.answers_version(row))


def _stored_json(row: TraceRow, *names: str) -> dict[str, Chunks]:
    blobs = storage.read_blobs(row, *names)
    return {name: unpacked_chunks(blobs[name]) for name in names if name in blobs}


def _kept_answers(row: TraceRow, max_bytes: int) -> list[tuple[Question, Chunks]]:
    kept = cached_answers(row, max_bytes, MAX_ANSWERS)
    if any(question.has_new_fields for question, _ in kept):
        trace = load_ended(row)
        kept = [(question, completed(question, ready, trace)) for question, ready in kept]
    return [(question, unpacked_chunks(ready.blob)) for question, ready in kept]
