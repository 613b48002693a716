"""One step's attention weights and Q, K and V, as a NumPy file."""

from dataclasses import dataclass
from typing import Self

from inference import fields
from inference.errors import check_index
from inference.format.trace import ModelShape, Trace
from inference.questions.base import BaseQuestion, Sequence, check_size, position_of, shape_of
from inference.requests import Limits


@dataclass(frozen=True)
class SidecarQuery:
    """Download a step's attention weights and Q, K and V, for `numpy.load`."""

    step: int = fields.declare(fields.Index("The step."))


class SidecarQuestion(BaseQuestion, frozen=True, tag="sidecar"):
    """Answered with the bytes of an `.npz` file. `position` is where `step` was predicted."""

    answer_type = bytes
    capability = "attention"
    computed_by = "inference.probes.sidecar:sidecar"
    query_type = SidecarQuery
    step: int
    position: int
    layers: list[int]

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("position", self.position, len(self.sequence.ids))
        for layer in self.layers:
            check_index("layers", layer, shape.num_layers)
        numbers = len(self.layers) * (shape.num_heads * (self.position + 1) + 3 * shape.hidden_dim)
        check_size("layers", numbers, limits, "Trace fewer layers.")

    @classmethod
    def from_query(cls, query: SidecarQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence, params = Sequence.of(trace), trace.info.params
        layers = list((params and params.layers) or range(shape_of(trace).num_layers))
        return cls(sequence, query.step, position_of(trace, query.step) - 1, layers)
