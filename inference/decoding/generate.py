"""The decode loop: a batch of sequences, each step yielded as it is chosen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from inference.decoding.trace_builder import TraceBuilder
from inference.errors import HeatmapError, InferenceFailed
from inference.network.model import CancelCheck, Decoder, LoadedModel, Row
from inference.requests import Decoded, Event, Started, Stepped

IsStopped = Callable[[int], bool]
OnFailure = Callable[[int, HeatmapError], None]


def generate(
    model: LoadedModel,
    builders: list[TraceBuilder],
    check_cancelled: CancelCheck,
    is_stopped: IsStopped,
    on_failure: OnFailure,
) -> Iterator[Event]:
    """Yield `Started`, every `Stepped` and `Decoded` for each builder that does not fail."""
    decoder = model.decoder([_row(builder) for builder in builders], check_cancelled)
    active = dict(enumerate(builders))

    @contextmanager
    def failing_alone(row: int) -> Iterator[None]:
        try:
            yield
        except InferenceFailed as error:
            on_failure(active.pop(row).index, error)

    for row, builder in enumerate(builders):
        with failing_alone(row):
            yield from _read_known_ids(decoder, row, builder, check_cancelled, is_stopped)
    while True:
        for row, builder in list(active.items()):
            if builder.finish_reason is not None or is_stopped(builder.index):
                del active[row]
                yield Decoded(builder.index, builder.trace(), stopped=builder.finish_reason is None)
        if not active:
            return
        check_cancelled()
        logits = decoder.step({row: builder.ids[-1] for row, builder in active.items()}).cpu().numpy()
        for (row, builder), row_logits in zip(list(active.items()), logits, strict=True):
            with failing_alone(row):
                yield Stepped(builder.index, builder.advance(row_logits))


def _row(builder: TraceBuilder) -> Row:
    plan = builder.plan
    return Row(builder.known_ids, plan.params.max_new_tokens - len(plan.given_ids), builder.edits)


def _read_known_ids(
    decoder: Decoder, row: int, builder: TraceBuilder, check_cancelled: CancelCheck, is_stopped: IsStopped
) -> Iterator[Event]:
    """Score the prompt and the given steps in one pass, which also gives the first drawn step."""
    has_started = False
    for chunk in decoder.prefill(row):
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
