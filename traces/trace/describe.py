"""A trace as the API and the pages are told of it, from stored parts alone."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, astuple

from inference.fields import MAX_INDEX
from inference.format.lazy import LazyTrace, from_index
from inference.format.parts import Chunks, struct_chunks, unpack
from inference.format.summary import Summary, summarize
from inference.format.trace import (
    Basis,
    FinishReason,
    Info,
    ModelRef,
    ModelShape,
    ReportedSettings,
    Timing,
    Token,
    ToolCall,
)
from inference.params import Ablation, Params, params_as_request
from inference.requests import Request
from inference.servers.supported_params import protocol_of
from traces import storage
from traces.access.lookup import visible_parent
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.models import Stage, Status, TraceRow, Visibility
from traces.trace.queue import QueueState, queue_state
from traces.trace.replaying import cannot_branch, cannot_rerun


class TokenRow(Token, frozen=True, kw_only=True):
    """A token with its number: among the steps, or for a prompt token within the prompt."""

    step: int


class Failure(Struct, frozen=True):
    code: str
    message: str


class Parent(Struct, frozen=True):
    """`step` is where a branch leaves its parent, and null for a rerun or a score."""

    id: str
    step: int | None


class State(Struct, frozen=True):
    status: Status
    stage: Stage | None
    progress: float | None
    queue_position: int | None
    worker_available: bool
    parts: list[str]
    error: Failure | None


class Progress(State, frozen=True):
    """All that a watcher needs, so that it polls one route."""

    basis: Basis
    steps: list[TokenRow]
    poll_seconds: float | None = None


class TraceDetail(State, frozen=True):
    """`params` can be posted back as it is. `seed_text` is the seed for readers that round big numbers."""

    id: str
    url: str
    title: str
    description: str
    visibility: Visibility
    is_owner: bool
    is_hidden: bool
    created_at: datetime
    model: ModelRef
    shape: ModelShape | None
    params: dict[str, Any] | None
    seed_text: str | None
    source: str | None
    reported: ReportedSettings | None
    basis: Basis
    prompt: str | None
    prompt_tokens: list[TokenRow]
    text: str
    finish_reason: FinishReason | None
    tool_calls: tuple[ToolCall, ...]
    summary: Summary
    timing: Timing | None
    parent: Parent | None
    ablate: tuple[Ablation, ...]
    unavailable: dict[str, str]
    warnings: list[str]
    cannot_rerun: str | None
    cannot_branch: str | None
    server: str | None


def token_rows(tokens: Sequence[Token]) -> list[TokenRow]:
    return list(_rows(tokens, range(len(tokens))))


def prompt_warnings(params: Params) -> list[str]:
    if (params.prompt or "").endswith(" ") and not params.use_chat_template:
        return ["The prompt ends in a space. Most tokens begin with their own, so what follows may be odd."]
    return []


def warnings_of(info: Info) -> list[str]:
    return info.warnings + (prompt_warnings(info.params) if info.params else [])


def progress_chunks(row: TraceRow, within: range) -> Chunks:
    """A `Progress` as JSON. The steps are read after the state, so they are never behind what it says."""
    in_queue = queue_state(row)
    state = _state(row, in_queue)
    # Most polls come while a trace waits, for its turn or for its probes, and need nothing unpacked.
    has_all = "steps" not in state.parts or (row.stage == Stage.PROBING and within.start >= row.step_count)
    # A local model's running trace, whose watchers are many, is known to have the model's own basis.
    may_differ = row.is_finished or site_catalog().is_behind_server(row.model_label)
    blobs = storage.read_blobs(row, *["steps"] * (not has_all), *["info"] * may_differ)
    steps: Sequence[Token] = storage.open_list(row, "steps", blobs["steps"]) if "steps" in blobs else []
    basis: Basis = unpack(blobs["info"], Info).basis if "info" in blobs else "model"
    progress = Progress(**asdict(state), basis=basis, steps=[], poll_seconds=in_queue.poll_seconds)
    return struct_chunks(progress, {"steps": _rows(steps, within)})


def detail_chunks(viewer: Viewer, row: TraceRow, within: range = range(MAX_INDEX)) -> Chunks:
    """A `TraceDetail` as JSON, with those of the prompt's tokens that are `within`."""
    trace = storage.open_trace(row) or LazyTrace(info_before_start(row, storage.load_request(row)), [], [])
    detail = _detail(viewer, row, trace.info, trace.steps)
    return struct_chunks(detail, {"prompt_tokens": _rows(trace.prompt_tokens, within)})


def _rows(tokens: Sequence[Token], within: range) -> Iterator[TokenRow]:
    numbered = zip(within, from_index(tokens, within.start), strict=False)
    return (TokenRow(*astuple(token), step=step) for step, token in numbered)


def _detail(viewer: Viewer, row: TraceRow, info: Info, steps: Sequence[Token]) -> TraceDetail:
    settings = info.params or info.reported
    parent = visible_parent(viewer, row)
    return TraceDetail(
        **asdict(_state(row, queue_state(row))),
        id=row.pk,
        url=row.get_absolute_url(),
        title=row.title,
        description=row.description,
        visibility=Visibility(row.visibility),
        is_owner=viewer.owns(row),
        is_hidden=row.is_hidden,
        created_at=row.created_at,
        model=info.model,
        shape=info.shape,
        params=params_as_request(info.params) if info.params else None,
        seed_text=None if settings is None or settings.seed is None else str(settings.seed),
        source=info.source,
        reported=info.reported,
        basis=info.basis,
        prompt=info.prompt,
        prompt_tokens=[],
        text=info.text or "".join(token.text for token in steps if not token.special),
        finish_reason=info.finish_reason,
        tool_calls=info.tool_calls,
        summary=summarize(steps),
        timing=info.timing,
        parent=Parent(parent.pk, row.parent_step) if parent else None,
        ablate=info.ablate,
        unavailable=info.unavailable,
        warnings=warnings_of(info),
        cannot_rerun=cannot_rerun(info),
        cannot_branch=cannot_branch(info),
        server=info.server,
    )


def _state(row: TraceRow, in_queue: QueueState) -> State:
    return State(
        status=Status(row.status),
        stage=Stage(row.stage) if row.stage else None,
        progress=row.progress if row.status == Status.RUNNING else None,
        queue_position=in_queue.queue_position,
        worker_available=in_queue.worker_available,
        parts=storage.part_names(row),
        error=Failure(row.error_code, row.error_message) if row.error_code else None,
    )


def info_before_start(row: TraceRow, request: Request | None) -> Info:
    entry = site_catalog().entries.get(row.model_label)
    model = ModelRef(entry.alias, entry.repository, entry.revision) if entry else ModelRef(row.model_label)
    if request is None:
        return Info(model)
    server = protocol_of(entry).label if entry and entry.server else None
    return Info(
        model,
        "reported" if server else "model",
        server=server,
        params=request.params,
        prompt=request.params.last_prompt,
        ablate=request.params.ablate,
    )
