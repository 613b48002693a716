"""Answering the questions of `inference.questions.parts`, on demand or as a trace is made."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Protocol

from msgspec.structs import replace

from inference.errors import Unsupported
from inference.format.trace import Trace
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.replay import LayerState
from inference.plan import Plan
from inference.probes.replayer import Replayer
from inference.questions import Sequence
from inference.questions.parts import FIRST_TOKEN, NO_ATTENTION, PartQuestion, stored_questions
from inference.requests import SweepProgress


class Reader(Protocol):
    """Made from the replayer, its question, and `rows`: where in a state its tokens are read."""

    def read(self, state: LayerState) -> None:
        """Take what is needed from one layer of one sequence."""

    def result(self) -> Any:
        """The answer, or None if these layers give none."""


def read_part(replayer: Replayer, question: PartQuestion) -> Any:
    (part,) = _read_together(replayer, [question])
    if part is None:
        raise Unsupported(NO_ATTENTION)
    return part


def run_probes(
    model: LoadedModel,
    trace: Trace,
    row: Row,
    plan: Plan,
    check_cancelled: CancelCheck,
    on_layer: Callable[[float], None],
) -> Trace:
    """The trace with each probe that was asked for and that this model allows.

    `on_layer` hears the share of the layers that are read.
    """
    sequence = Sequence(str(plan.params.model), row.ids)
    questions = [
        kind.between(sequence, FIRST_TOKEN, len(row.ids), plan.layers, plan.params)
        for kind in stored_questions(plan.params)
        if kind.capability not in model.unavailable
    ]
    if not questions:
        return trace
    replayer = Replayer(sequence, lambda _: model, check_cancelled, SweepProgress(), known_edits=row.edits)
    parts = _read_together(replayer, questions, on_layer)
    return replace(trace, **{question.part: part for question, part in zip(questions, parts, strict=True)})


def _read_together(
    replayer: Replayer, questions: list[PartQuestion], on_layer: Callable[[float], None] = lambda share: None
) -> list[Any]:
    """The answers to questions about the same tokens and layers, from one replay."""
    first, last = min(one.positions[0] for one in questions), max(one.positions[-1] for one in questions)
    readers: list[Reader] = [
        resolve_name(one.read_by)(replayer, one, slice(one.start - 1 - first, one.end - 1 - first))
        for one in questions
    ]

    def read(state: LayerState) -> None:
        for reader in readers:
            reader.read(state)
        on_layer((state.layer + 1) / (max(questions[0].layers) + 1))

    replayer.collect(read, questions[0].layers, up_to=last, start=first)
    return [reader.result() for reader in readers]
