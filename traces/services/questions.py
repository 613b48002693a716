"""Detail that a worker computes when it is first asked for, and that is kept from then on."""

from inference.compare import activation_diff_question
from inference.errors import InvalidInput, Unsupported, check_index
from inference.format.trace import Trace
from inference.questions import (
    AttentionQuestion,
    AttributionQuestion,
    Question,
    Sequence,
    SidecarQuestion,
    TrajectoriesQuestion,
    shape_of,
)
from traces import queue
from traces.conf import site_limits
from traces.models import TraceRow
from traces.services.access import limits
from traces.services.access.lookup import load_ended
from traces.services.access.viewers import Viewer
from traces.services.replaying import require_replayable

Outcome = queue.Ready | queue.Pending

# Most answers take well under the one second that is the shortest Retry-After.
BRIEF_WAIT_SECONDS = 0.6


def attention(viewer: Viewer, row: TraceRow, layer: int, head: int) -> Outcome:
    trace = _load_with(row, "attention")
    return _ask(viewer, AttentionQuestion(Sequence.of(trace), layer, head), (row, trace))


def trajectories(viewer: Viewer, row: TraceRow, positions: list[int], normalize: bool) -> Outcome:
    trace = _load_with(row, "trajectories")
    return _ask(viewer, TrajectoriesQuestion(Sequence.of(trace), positions, normalize), (row, trace))


def sidecar(viewer: Viewer, row: TraceRow, step: int) -> Outcome:
    trace = _load_with(row, "attention")
    sequence, params = Sequence.of(trace), trace.info.params
    layers = list((params and params.layers) or range(shape_of(trace).num_layers))
    question = SidecarQuestion(sequence, step, _token_of(trace, step) - 1, layers)
    return _ask(viewer, question, (row, trace))


def attribution(
    viewer: Viewer, row: TraceRow, step: int | None, token: int | None, versus_token_id: int | None
) -> Outcome:
    """For a step, or for `token`, an index that counts through the prompt and on into the steps."""
    trace = _load_with(row, "attribution")
    sequence = Sequence.of(trace)
    if step is not None and token is None:
        token = _token_of(trace, step)
    elif step is not None or token is None:
        raise InvalidInput.of("step", "Give either step or token.")
    if not 1 <= token < len(sequence.ids):
        valid = f"between 1 and {len(sequence.ids) - 1}, as nothing predicts the first token"
        raise InvalidInput.of("token", f"token must be {valid}; found {token}.")
    question = AttributionQuestion(sequence, token - 1, sequence.ids[token], versus_token_id)
    return _ask(viewer, question, (row, trace))


def activation_diff(viewer: Viewer, a: TraceRow, b: TraceRow) -> Outcome:
    trace_a, trace_b = load_ended(a), load_ended(b)
    return _ask(viewer, activation_diff_question(trace_a, trace_b), (a, trace_a), (b, trace_b))


def _ask(viewer: Viewer, question: Question, *sources: tuple[TraceRow, Trace]) -> Outcome:
    (row, trace), *others = sources
    question.check(shape_of(trace), site_limits())

    def admit() -> None:
        # Checked only for a new job, so that a kept answer outlives its model.
        for _, source in sources:
            require_replayable(source.info)
        limits.admit_question(viewer)

    second = others[0][0] if others else None
    return queue.ask(row, question, client=viewer.client, second=second, admit=admit, wait=BRIEF_WAIT_SECONDS)


def _load_with(row: TraceRow, reading: str) -> Trace:
    trace = load_ended(row)
    if reason := trace.info.unavailable.get(reading):
        raise Unsupported(reason)
    return trace


def _token_of(trace: Trace, step: int) -> int:
    check_index("step", step, len(trace.steps))
    return len(trace.prompt_tokens) + step
