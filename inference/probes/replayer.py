"""What an on-demand probe is given: a question's sequence under its model, ready to be replayed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TypeVar

from inference.network.edit_values import tensor_edits
from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.replay import LayerState, replay
from inference.questions import Sequence
from inference.requests import SweepProgress

T = TypeVar("T")


@dataclass(frozen=True)
class Replayer:
    sequence: Sequence
    # Loads a sequence's model and checks the sequence against it. No model is held here, since two that
    # are compared may not fit in memory together.
    load: Callable[[Sequence], LoadedModel]
    check_cancelled: CancelCheck
    progress: SweepProgress

    @property
    def model(self) -> LoadedModel:
        return self.load(self.sequence)

    def of(self, other: Sequence) -> "Replayer":
        return replace(self, sequence=other)

    def edits(self) -> tuple[TensorEdit, ...]:
        return tensor_edits(self.model, self.sequence.ablate, self.sequence.edits, self.check_cancelled)

    def labels(self) -> list[str]:
        return [piece.token for piece in self.model.spec.encoder.vocabulary.pieces(self.sequence.ids)]

    def collect(
        self, take: Callable[[LayerState], T], layers: Collection[int] = (), up_to: int | None = None
    ) -> list[T]:
        """`take` of each layer (all by default), reading the ids up to and including position `up_to`.

        A state's tensors are [tokens, width].
        """
        architecture, taken = self.model.architecture, []
        ids = self.sequence.ids if up_to is None else self.sequence.ids[: up_to + 1]
        replay(
            architecture,
            [Row(ids, edits=self.edits())],
            layers or range(len(architecture.blocks)),
            lambda state: taken.append(take(state.row(0))),
            self.check_cancelled,
        )
        return taken
