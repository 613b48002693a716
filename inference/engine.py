"""Making traces: decode, then replay the finished ids for the probes."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import zip_longest

import torch
from msgspec.structs import replace

from inference.decoding.generate import IsStopped, OnFailure, OnRead, generate
from inference.decoding.trace_builder import TraceBuilder
from inference.errors import DeviceLost, HeatmapError, InferenceFailed
from inference.format.trace import Trace
from inference.network.devices import device_errors_explained, require_memory
from inference.network.edit_values import tensor_edits
from inference.network.model import CancelCheck, LoadedModel, Row, never_cancel
from inference.plan import Plan, plan
from inference.probes.parts import run_probes
from inference.requests import DEFAULT_LIMITS, CacheScope, Decoded, Event, Finished, Limits, Request

# A batch whose keys and values would take more is decoded in several groups.
CACHE_BYTES = 600 * 2**20


class _Stopped(Exception):
    """One trace was stopped while its probes ran."""


def raise_failure(index: int, error: HeatmapError) -> None:
    raise error


@torch.inference_mode()
def run(
    model: LoadedModel,
    requests: list[Request],
    limits: Limits = DEFAULT_LIMITS,
    *,
    checkpoint: CancelCheck = never_cancel,
    is_stopped: IsStopped = lambda index: False,
    on_failure: OnFailure = raise_failure,
    probe_early: bool = False,
    plans: Sequence[Plan | None] = (),
    scopes: Mapping[int, CacheScope] | None = None,
    on_read: OnRead = lambda index, share: None,
    on_probe: OnRead = lambda index, share: None,
) -> Generator[Event, None, None]:
    """Decode the requests together, then probe each.

    `checkpoint` ends everything by raising. `is_stopped` ends one trace, which keeps its steps and is
    never `Finished`: its last event is `Decoded` with `stopped` set.

    `on_failure` gets an error that is one trace's own, such as a bad request or logits that are not
    finite. If it returns, that trace has no further events and the others go on. With `probe_early`,
    a trace is probed as soon as its text is complete, while longer ones are still being decoded. `plans`
    are those of the requests, as far as the caller has made them already.

    A request that has one of the `scopes`, by its index, reuses and fills the pool's cache of prompts.
    `on_read` and `on_probe` hear an index, and the share of its prompt or of its probes that is done.
    """
    builders: dict[int, TraceBuilder] = {}
    # Samples of one request run its edits' texts once, and can then share a prefill.
    tensor_edits_for = cache(partial(tensor_edits, model, check_cancelled=checkpoint))
    for index, (request, planned) in enumerate(zip_longest(requests, plans)):
        try:
            with device_errors_explained():
                planned = planned or plan(request, model.spec, limits)
                builder = TraceBuilder(index, request, model, planned, tensor_edits_for)
            require_memory(model.nbytes, model.cache_bytes([builder.row]), model.device)
            builders[index] = builder
        except DeviceLost:
            raise
        except HeatmapError as error:
            on_failure(index, error)
    to_probe: deque[Decoded] = deque()

    def probe_decoded() -> Iterator[Event]:
        while to_probe:
            decoded = to_probe.popleft()
            try:
                probed = _probe(
                    model, builders.pop(decoded.index), decoded.trace, checkpoint, is_stopped, on_probe
                )
            except InferenceFailed as error:
                on_failure(decoded.index, error)
            else:
                yield probed

    with device_errors_explained():
        for group in _groups(model, list(builders.values())):
            with model.prefixes.reserve(model.cache_bytes([builder.row for builder in group])):
                for event in generate(
                    model, group, scopes or {}, checkpoint, is_stopped, on_failure, on_read
                ):
                    yield event
                    if isinstance(event, Decoded) and not event.stopped:
                        to_probe.append(event)
                    elif probe_early:
                        yield from probe_decoded()
        yield from probe_decoded()


def make_trace(
    model: LoadedModel,
    request: Request,
    limits: Limits = DEFAULT_LIMITS,
    *,
    checkpoint: CancelCheck = never_cancel,
) -> Trace:
    events = run(model, [request], limits, checkpoint=checkpoint)
    (trace,) = (event.trace for event in events if isinstance(event, Finished))
    return trace


def _groups(model: LoadedModel, builders: list[TraceBuilder]) -> list[list[TraceBuilder]]:
    longest = max(
        (len(builder.plan.prompt_ids) + builder.plan.params.max_new_tokens for builder in builders), default=1
    )
    size = max(1, CACHE_BYTES // max(1, longest * model.architecture.cache_bytes_per_token))
    return [builders[start : start + size] for start in range(0, len(builders), size)]


def _probe(
    model: LoadedModel,
    builder: TraceBuilder,
    trace: Trace,
    check_cancelled: CancelCheck,
    is_stopped: IsStopped,
    on_probe: OnRead,
) -> Event:
    def check() -> None:
        check_cancelled()
        if is_stopped(builder.index):
            raise _Stopped

    started = time.perf_counter()
    try:
        row = Row(builder.ids, edits=builder.edits)
        probed = run_probes(model, trace, row, builder.plan, check, partial(on_probe, builder.index))
    except _Stopped:
        return Decoded(builder.index, trace, stopped=True)
    spent = round((time.perf_counter() - started) * 1000, 3)
    timing = trace.info.timing and replace(
        trace.info.timing, probes_ms=spent, total_ms=round(trace.info.timing.total_ms + spent, 3)
    )
    return Finished(builder.index, replace(probed, info=replace(trace.info, timing=timing)))
