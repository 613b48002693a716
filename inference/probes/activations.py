"""Activations: statistics of four vectors in each block."""

from typing import NamedTuple

import torch
from torch import Tensor

from inference.format.trace import SUBMODULES, Activations
from inference.network.replay import LayerState
from inference.probes.lists import as_lists, stacked
from inference.probes.replayer import Replayer
from inference.questions.parts import ActivationSummaryQuestion

TOP_NEURONS = 8
SILENT_BELOW = 1e-6
# The stored `mlp_out` and `o_proj` are what those modules return, before any norm or multiplier.
STORED_AS = {"mlp_out": "mlp_unnormed", "o_proj": "attn_unnormed"}


class ActivationRows(NamedTuple):
    """top_indices, top_values: [..., k]; the others: [...]."""

    l2_norm: Tensor
    mean_abs: Tensor
    sparsity: Tensor
    top_indices: Tensor
    top_values: Tensor


class ActivationReader:
    def __init__(self, replayer: Replayer, question: ActivationSummaryQuestion, rows: slice) -> None:
        self._shape, self._question, self._rows = replayer.model.spec.shape, question, rows
        self._layers: list[ActivationRows] = []

    def read(self, state: LayerState) -> None:
        self._layers.append(summarize_vectors(submodule_vectors(state)[self._rows]))

    def result(self) -> Activations:
        lists = {name: as_lists(column) for name, column in stacked(self._layers, dim=1).items()}
        sizes = (self._shape.num_layers, self._shape.hidden_dim)
        return Activations(self._question.start, self._question.layers, list(SUBMODULES), *sizes, **lists)


def submodule_vectors(state: LayerState) -> Tensor:
    """Float32 [tokens, submodules, hidden]."""
    return torch.stack([state[STORED_AS.get(name, name)] for name in SUBMODULES], dim=1).float()


def summarize_vectors(vectors: Tensor) -> ActivationRows:
    """vectors: float32 [..., hidden]."""
    sizes = vectors.abs()
    top_indices = sizes.topk(min(TOP_NEURONS, vectors.shape[-1])).indices
    return ActivationRows(
        l2_norm=vectors.norm(dim=-1),
        mean_abs=sizes.mean(dim=-1),
        sparsity=sizes.lt_(SILENT_BELOW).mean(dim=-1),
        top_indices=top_indices,
        top_values=vectors.gather(-1, top_indices),
    )
