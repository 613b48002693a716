"""Making traces: decode, then replay the finished ids for the probes."""

import time
from collections.abc import Iterator

import torch
from msgspec.structs import replace

from inference.decoding.generate import IsStopped, generate
from inference.decoding.trace_builder import TraceBuilder
from inference.format.trace import Trace
from inference.network.devices import device_errors_explained
from inference.network.model import CancelCheck, LoadedModel, never_cancel
from inference.probes.stored import run_probes
from inference.requests import DEFAULT_LIMITS, Decoded, Event, Finished, Limits, Request

# A batch whose keys and values would take more is decoded in several groups.
CACHE_BYTES = 600 * 2**20


class _Stopped(Exception):
    """One trace was stopped while its probes ran."""


@torch.inference_mode()
def run(
    model: LoadedModel,
    requests: list[Request],
    limits: Limits = DEFAULT_LIMITS,
    *,
    checkpoint: CancelCheck = never_cancel,
    is_stopped: IsStopped = lambda index: False,
) -> Iterator[Event]:
    """Decode the requests together, then probe each.

    `checkpoint` ends everything by raising. `is_stopped` ends one trace, which keeps its steps and is
    never `Finished`: its last event is `Decoded` with `stopped` set.
    """
    builders = [TraceBuilder(index, request, model, limits) for index, request in enumerate(requests)]
    for builder in builders:
        model.check_ablations(builder.plan.params.ablate)
    with device_errors_explained():
        to_probe = []
        for group in _groups(model, builders):
            for event in generate(model, group, checkpoint, is_stopped):
                yield event
                if isinstance(event, Decoded) and not event.stopped:
                    to_probe.append(event)
        for event in to_probe:
            yield _probe(model, builders[event.index], event.trace, checkpoint, is_stopped)


def make_trace(model: LoadedModel, request: Request, limits: Limits = DEFAULT_LIMITS) -> Trace:
    (trace,) = (event.trace for event in run(model, [request], limits) if isinstance(event, Finished))
    return trace


def _groups(model: LoadedModel, builders: list[TraceBuilder]) -> list[list[TraceBuilder]]:
    architecture = model.architecture
    longest = max(
        (len(builder.plan.prompt_ids) + builder.plan.params.max_new_tokens for builder in builders), default=1
    )
    per_token = (
        2
        * len(architecture.blocks)
        * architecture.num_kv_heads
        * architecture.head_dim
        * model.dtype.itemsize
    )
    size = max(1, CACHE_BYTES // max(1, longest * per_token))
    return [builders[start : start + size] for start in range(0, len(builders), size)]


def _probe(
    model: LoadedModel,
    builder: TraceBuilder,
    trace: Trace,
    check_cancelled: CancelCheck,
    is_stopped: IsStopped,
) -> Event:
    def check() -> None:
        check_cancelled()
        if is_stopped(builder.index):
            raise _Stopped

    started = time.perf_counter()
    try:
        probed = run_probes(model, trace, builder.ids, builder.plan, check)
    except _Stopped:
        return Decoded(builder.index, trace, stopped=True)
    spent = round((time.perf_counter() - started) * 1000, 3)
    timing = trace.info.timing and replace(
        trace.info.timing, probes_ms=spent, total_ms=round(trace.info.timing.total_ms + spent, 3)
    )
    return Finished(builder.index, replace(probed, info=replace(trace.info, timing=timing)))
