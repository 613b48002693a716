"""The decode loop: a batch of sequences, each step yielded as it is chosen."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from inference.decoding.trace_builder import TraceBuilder
from inference.errors import HeatmapError, InferenceFailed
from inference.network.model import CancelCheck, Decoder, LoadedModel, Row
from inference.requests import NO_CACHE, CacheScope, Decoded, Event, Started, Stepped

IsStopped = Callable[[int], bool]
OnFailure = Callable[[int, HeatmapError], None]
# Hears a request's index, and the share of its prompt that is read.
OnRead = Callable[[int, float], None]


def generate(
    model: LoadedModel,
    builders: list[TraceBuilder],
    scopes: Mapping[int, CacheScope],
    check_cancelled: CancelCheck,
    is_stopped: IsStopped,
    on_failure: OnFailure,
    on_read: OnRead,
) -> Iterator[Event]:
    """Yield `Started`, every `Stepped` and `Decoded` for each builder that does not fail."""
    rows = [_resumed(model, builder, scopes.get(builder.index, NO_CACHE)) for builder in builders]
    decoder = model.decoder(rows, check_cancelled)
    active = dict(enumerate(builders))

    @contextmanager
    def failing_alone(row: int) -> Iterator[None]:
        try:
            yield
        except InferenceFailed as error:
            on_failure(active.pop(row).index, error)

    for row, builder in enumerate(builders):
        with failing_alone(row):
            yield from _read_known_ids(decoder, row, builder, check_cancelled, is_stopped, on_read)
    while True:
        for row, builder in list(active.items()):
            if builder.finish_reason is not None or is_stopped(builder.index):
                del active[row]
                yield Decoded(builder.index, builder.trace(), stopped=builder.finish_reason is None)
                scope, whole = scopes.get(builder.index, NO_CACHE), Row(builder.ids, edits=builder.edits)
                if model.may_keep(scope, whole):
                    model.keep_opening(scope, whole, builder.opening(decoder.prefix_of(row)))
        if not active:
            return
        check_cancelled()
        logits = decoder.step({row: builder.ids[-1] for row, builder in active.items()}).cpu().numpy()
        for (row, builder), row_logits in zip(list(active.items()), logits, strict=True):
            with failing_alone(row):
                yield Stepped(builder.index, builder.advance(row_logits))


def _resumed(model: LoadedModel, builder: TraceBuilder, scope: CacheScope) -> Row:
    """The builder's row, with as much of it as the cache has."""
    if (opening := model.cached_opening(scope, builder.row)) is None:
        return builder.row
    builder.take_over(opening)
    return replace(builder.row, prefix=opening.prefix)


def _read_known_ids(
    decoder: Decoder,
    row: int,
    builder: TraceBuilder,
    check_cancelled: CancelCheck,
    is_stopped: IsStopped,
    on_read: OnRead,
) -> Iterator[Event]:
    """Score the prompt and the given steps, which also gives the first drawn step."""
    has_started = False
    for chunk in decoder.prefill(row, start=len(builder.ids) - 1):
        for logits in chunk.cpu().numpy():
            check_cancelled()
            if not builder.has_prompt:
                builder.advance(logits)
                continue
            if not has_started:
                has_started = True
                yield Started(builder.index, builder.trace())
            if builder.finish_reason is not None or is_stopped(builder.index):
                return
            yield Stepped(builder.index, builder.advance(logits))
        if not builder.has_prompt:
            on_read(builder.index, len(builder.ids) / len(builder.plan.prompt_ids))
