"""The probes that a trace stores, all read from one replay of its finished ids."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from msgspec.structs import replace
from torch import Tensor

from inference.format.trace import Trace
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.replay import LayerState, replay
from inference.params import Params, Probe
from inference.plan import Plan
from inference.probes.activations import ActivationReader
from inference.probes.attention import AttentionReader
from inference.probes.lens import LensReader


class Reader(Protocol):
    def read(self, state: LayerState) -> None:
        """Take what is needed from one layer of one sequence."""

    def result(self, layers: list[int]) -> Any:
        """The trace's part, or None if these layers give none."""


# For each probe: the field of `Trace` that it fills, and its reader.
READERS: dict[Probe, tuple[str, Callable[[LoadedModel, Tensor, Params, CancelCheck], Reader]]] = {
    "logit_lens": ("lens", LensReader),
    "attention": ("attention", lambda model, ids, *_: AttentionReader(model.architecture, ids)),
    "activations": ("activations", lambda model, *_: ActivationReader(model.spec.shape)),
}


def run_probes(model: LoadedModel, trace: Trace, row: Row, plan: Plan, check_cancelled: CancelCheck) -> Trace:
    """The trace with each probe that was asked for and that this model allows."""
    tokens = torch.tensor(row.ids, device=model.device)
    readers = {
        part: make_reader(model, tokens, plan.params, check_cancelled)
        for probe, (part, make_reader) in READERS.items()
        if probe in plan.params.probes and probe not in model.unavailable
    }
    if not readers:
        return trace

    def read(state: LayerState) -> None:
        own = state.row(0)
        for reader in readers.values():
            reader.read(own)

    replay(model.architecture, [row], plan.layers, read, check_cancelled)
    return replace(trace, **{part: reader.result(plan.layers) for part, reader in readers.items()})
