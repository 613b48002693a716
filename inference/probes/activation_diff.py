"""The activation diff: how far two sequences' activation vectors are apart, at aligned steps."""

from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor

from inference.format.trace import SUBMODULES
from inference.probes.activations import submodule_vectors, summarize_vectors
from inference.probes.lists import as_lists
from inference.probes.replayer import Replayer
from inference.questions import ActivationDiff, ActivationDiffQuestion, ChangedNeuron, LayerDelta


class DifferenceRows(NamedTuple):
    """top_indices, top_deltas: [..., k]; the others: [...]."""

    l2: Tensor
    cosine: Tensor
    top_indices: Tensor
    top_deltas: Tensor


def activation_diff(replayer: Replayer, question: ActivationDiffQuestion) -> ActivationDiff:
    a, b = _vectors_at(replayer, question, 0), _vectors_at(replayer.of(question.other), question, 1)
    per_layer = [compare_vectors(x, y) for x, y in zip(a, b, strict=True)]
    # Each column becomes [step][layer × submodule].
    columns = [as_lists(torch.cat(column, dim=1)) for column in zip(*per_layer, strict=True)]
    names = [(layer, submodule) for layer in question.layers for submodule in SUBMODULES]
    steps = []
    for step, *numbers in zip(question.outline.steps, *columns, strict=True):
        delta = [
            LayerDelta(layer, submodule, l2, cosine, list(map(ChangedNeuron, indices, deltas)))
            for (layer, submodule), l2, cosine, indices, deltas in zip(names, *numbers, strict=True)
        ]
        steps.append(replace(step, delta=delta))
    return replace(question.outline, steps=steps)


def compare_vectors(a: Tensor, b: Tensor) -> DifferenceRows:
    """a minus b, both float32 [..., hidden]. Equal vectors have cosine 1, even when both are zero."""
    difference = summarize_vectors(a - b)
    cosine = torch.cosine_similarity(a, b, dim=-1, eps=1e-20).clamp(-1, 1)
    cosine = cosine.masked_fill(difference.l2_norm == 0, 1)
    return DifferenceRows(difference.l2_norm, cosine, difference.top_indices, difference.top_values)


def _vectors_at(replayer: Replayer, question: ActivationDiffQuestion, side: int) -> list[Tensor]:
    """For each layer, [aligned steps, submodules, hidden]."""
    positions = [pair[side] for pair in question.positions]
    start = min(positions)
    places = [position - start for position in positions]
    return replayer.collect(lambda s: submodule_vectors(s)[places], question.layers, max(positions), start)
