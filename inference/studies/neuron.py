"""Where one neuron fires most in a study's cases: the query, the answer and its running tally. No torch."""

from dataclasses import dataclass
from typing import Any, ClassVar

from msgspec import Struct

from inference.fields import MAX_INDEX, Index, Integer, declare
from inference.format.rounding import rounded_number
from inference.format.trace import Piece
from inference.questions import Sequence
from inference.studies.left_out import CaseTally, LeftOut

LISTED_CASES = 20


class Peak(Struct, frozen=True):
    """The token at which a case's activation is highest, or lowest.

    `position` counts through the prompt and on. `tokens` are those around it, from position `start` on, and
    `activations` are theirs.
    """

    case: int
    position: int
    activation: float
    start: int
    tokens: list[Piece]
    activations: list[float]


class StudyNeuron(Struct, frozen=True):
    """The cases with the `highest` and the `lowest` activations, and the `mean` over `tokens` tokens.

    The first `opening` tokens, which the cases share, are not searched: they would be the same in each.
    """

    highest: list[Peak]
    lowest: list[Peak]
    mean: float
    tokens: int
    opening: int
    cases: int
    left_out: list[LeftOut]


@dataclass(frozen=True)
class StudyNeuronQuery:
    layer: int = declare(Index("The neuron's layer."))
    index: int = declare(Integer("Its index in that layer's MLP.", minimum=0, maximum=MAX_INDEX))
    variant: int = declare(Index("The variant whose texts and model are read."), 0)


class NeuronSearch(Struct, frozen=True):
    """It names the study and holds none of its cases. `sequences` only names the variant's model."""

    is_sweep: ClassVar[bool] = True
    answer_type: ClassVar[Any] = StudyNeuron
    study: str
    query: StudyNeuronQuery
    sequences: tuple[Sequence, ...]


class PeakTally(CaseTally):
    """All that is kept of the cases so far."""

    # The ids that the cases begin with. None until the first ones are read.
    opening: list[int] | None = None
    highest: list[Peak] = []
    lowest: list[Peak] = []
    tokens: int = 0
    total: float = 0.0
    # The tokens that the model has read.
    read: int = 0

    def add_case(self, highest: Peak, lowest: Peak, activations: list[float]) -> None:
        self.cases += 1
        self.tokens += len(activations)
        self.total += sum(activations)
        self.highest = sorted([*self.highest, highest], key=lambda one: (-one.activation, one.case))
        self.lowest = sorted([*self.lowest, lowest], key=lambda one: (one.activation, one.case))
        del self.highest[LISTED_CASES:], self.lowest[LISTED_CASES:]

    def result(self) -> StudyNeuron:
        if not self.cases:
            raise self.no_cases_error()
        return StudyNeuron(
            highest=self.highest,
            lowest=self.lowest,
            mean=rounded_number(self.total / self.tokens),
            tokens=self.tokens,
            opening=len(self.opening or ()),
            cases=self.cases,
            left_out=self.list_left_out(),
        )
