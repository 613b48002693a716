"""A circuit: the few neurons that, copied from a clean run into a corrupted one, restore a token."""

from dataclasses import dataclass
from typing import Self

from msgspec import Struct, structs

from inference import fields
from inference.errors import InvalidInput
from inference.format.trace import Index, ModelShape, Trace
from inference.questions.base import check_sweep
from inference.questions.patching import ContrastQuery, ContrastQuestion
from inference.requests import Limits

# How many points between the two prompts' embeddings the gradient is averaged over.
POINTS = 8
# A gradient costs about this many passes: one forward, each block once more, and one backward.
PASSES_PER_POINT = 3
MAX_SIZE = 1000
# The most tokens from the first difference on. A score is held for every neuron at each of them.
MAX_REACH = 1024
_CURVE_SIZES = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 700)


class CircuitNeuron(Struct, frozen=True):
    """`value` is the measure on the corrupted run with this neuron alone copied, at this position."""

    layer: Index
    position: Index
    index: Index
    value: float


class CurvePoint(Struct, frozen=True):
    """The measure with the first `size` neurons copied together, and with as many that are `random`."""

    size: Index
    value: float
    random: float


class Circuit(Struct, frozen=True):
    """The measure in nats on each run. Gradients rank the `neurons`; every value comes from an exact run."""

    clean: float
    corrupted: float
    neurons: list[CircuitNeuron]
    curve: list[CurvePoint]


@dataclass(frozen=True)
class CircuitQuery(ContrastQuery):
    """Find the neurons that carry the difference between trace a, the clean one, and trace b.

    The measure is the log-probability of a's token. The prompts need the same model and token count. While
    this runs, its 202 gives `progress`.
    """

    size: int = fields.declare(fields.Integer("How many neurons to list.", minimum=1, maximum=MAX_SIZE), 100)


class CircuitQuestion(ContrastQuestion, frozen=True, tag="circuit"):
    answer_type = Circuit
    capability = "neurons"
    computed_by = "inference.probes.circuit:circuit"
    query_type = CircuitQuery
    size: int = 100

    def check(self, shape: ModelShape, limits: Limits) -> None:
        super().check(shape, limits)
        fields.expect("size", self.size, 1 <= self.size <= MAX_SIZE, f"between 1 and {MAX_SIZE}")
        advice = "Explain an earlier token, or let the prompts first differ closer to it."
        if (reach := self.token - self.first_difference) > MAX_REACH:
            message = (
                f"The two runs first differ {reach:,} tokens before the one that is explained, and for a "
                f"circuit the limit is {MAX_REACH:,}. {advice}"
            )
            raise InvalidInput.of("token", message, code="sweep_too_large")
        passes = POINTS * PASSES_PER_POINT + self.size + 2 * len(curve_sizes(self.size))
        check_sweep("size", passes * reach, shape, limits, f"{advice} Or list fewer neurons.")

    @classmethod
    def from_query(cls, query: CircuitQuery, *traces: Trace) -> Self:
        return structs.replace(cls.of_pair(query, *traces), size=query.size)


def curve_sizes(count: int) -> list[int]:
    """Every size up to ten, then wider steps, and last all of the `count`."""
    return [*(size for size in _CURVE_SIZES if size < count), count] if count else []
