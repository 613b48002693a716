"""A circuit of neurons: gradients propose them, and exact runs measure them.

Neurons can make circuits as sparse as a trained dictionary's features do (arXiv:2601.22594). A neuron's
score at a position is its clean value less its corrupted one, times the measure's gradient, averaged over
points on the line between the two prompts' embeddings. The best are then copied into the corrupted run,
alone and together, and so are as many random ones.
"""

import heapq
import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from inference.network.edits import TensorEdit
from inference.network.gradients import neuron_gradients
from inference.network.model import Row
from inference.network.prefix import CachedPrefix
from inference.network.replay import LayerState, replay
from inference.probes.lens import lens_logits
from inference.probes.lists import as_lists
from inference.probes.patching import contrast
from inference.probes.replayer import Replayer
from inference.probes.sweep import BATCH_CACHE_BYTES, BaseRun, Measure, Variation, log_probability
from inference.questions.circuit import (
    POINTS,
    Circuit,
    CircuitNeuron,
    CircuitQuestion,
    CurvePoint,
    curve_sizes,
)

# As many points as fit share a backward pass, since each such pass may have to unpack every weight.
GRADIENT_TOKENS = 640


class Copy(NamedTuple):
    """A neuron at a position, and its value in the clean run."""

    layer: int
    position: int
    neuron: int
    value: float


def circuit(replayer: Replayer, question: CircuitQuestion) -> Circuit:
    model = replayer.model
    model.require("logit_lens")
    clean_row, row, measure = contrast(replayer, question)
    clean = BaseRun(model, clean_row, measure, replayer.check_cancelled).value
    corrupted = BaseRun(model, row, measure, replayer.check_cancelled, keep=["resid_post"])
    if (first := question.first_difference) == question.token:
        return Circuit(clean, corrupted.value, [], [])
    # Kept with the sweep's progress, so that a sweep that was paused does not take the gradients again.
    if not (kept := replayer.progress.sums):
        search = _Search(replayer, clean_row, row, first, corrupted.prefix(first))
        kept["best"], kept["random"] = search.choose(search.mean_gradients(measure), question.size)
    best, drawn = ([Copy(*one) for one in kept[name]] for name in ("best", "random"))
    sizes = curve_sizes(len(best))
    sets = [*([one] for one in best), *(chosen[:size] for size in sizes for chosen in (best, drawn))]
    variations = [_copied(cell, row, copies) for cell, copies in enumerate(sets)]
    variations.sort(key=lambda one: (one.first_layer, one.first_position))
    measured = corrupted.sweep(variations, replayer.progress)
    values = (measured[cell] for cell in range(len(sets)))
    return Circuit(
        clean,
        corrupted.value,
        neurons=[CircuitNeuron(one.layer, one.position, one.neuron, next(values)) for one in best],
        curve=[CurvePoint(size, next(values), next(values)) for size in sizes],
    )


def _copied(cell: int, row: Row, copies: Sequence[Copy]) -> Variation:
    edits = (
        TensorEdit("neuron", layer, positions=(position,), value=torch.tensor([value]), index=neuron)
        for layer, position, neuron, value in copies
    )
    first_position, first_layer = min(one.position for one in copies), min(one.layer for one in copies)
    return Variation(cell, Row(row.ids, edits=(*row.edits, *edits)), first_position, first_layer)


class _Search:
    """Among the neurons from position `first` on. Before it, the two runs are the same."""

    def __init__(
        self, replayer: Replayer, clean: Row, corrupted: Row, first: int, prefix: CachedPrefix | None
    ) -> None:
        self._architecture, self._check_cancelled = replayer.model.architecture, replayer.check_cancelled
        self._rows, self._first, self._prefix = (clean, corrupted), first, prefix
        self._reach = len(clean.ids) - first

    def mean_gradients(self, measure: Measure) -> list[Tensor]:
        """For each layer, float32 [positions, neurons], at the middles of equal steps from b to a."""
        architecture, device, row = self._architecture, self._architecture.device, self._rows[1]
        skipped = len(self._prefix) if self._prefix else 0
        ids = torch.tensor([one.ids[skipped:] for one in self._rows], device=device)
        clean, corrupted = architecture.embedding(ids)
        means = [torch.zeros(self._reach, block.num_neurons, device=device) for block in architecture.blocks]

        def measured(stream: Tensor) -> Tensor:
            targets = torch.tensor(measure.token_ids * len(stream), device=device)
            return log_probability(lens_logits(architecture, stream), targets, measure.versus_token_id)

        @torch.inference_mode()
        def add(layer: int, gradient: Tensor) -> None:
            means[layer].add_(gradient[:, -self._reach :].sum(dim=0), alpha=1 / POINTS)

        cached = len(row.ids) * architecture.cache_bytes_per_token
        together = max(1, min(GRADIENT_TOKENS // len(clean), BATCH_CACHE_BYTES // max(1, cached)))
        for shares in ((torch.arange(POINTS) + 0.5) / POINTS).to(clean).split(together):
            points = torch.lerp(corrupted, clean, shares[:, None, None])
            neuron_gradients(architecture, row, points, measured, add, self._check_cancelled, self._prefix)
        return means

    def choose(self, gradients: list[Tensor], size: int) -> tuple[list[Copy], list[Copy]]:
        """The `size` with the highest scores, highest first, and as many that are drawn with a fixed seed."""
        counts = [gradient.numel() for gradient in gradients]
        drawn = random.Random(0).sample(range(sum(counts)), min(size, sum(counts)))
        scored: list[tuple[float, Copy]] = []
        found: dict[int, Copy] = {}

        def read(state: LayerState) -> None:
            clean, corrupted = state["neuron"][:, -self._reach :].float()
            layer, before = state.layer, sum(counts[: state.layer])

            def copies(places: list[int]) -> list[Copy]:
                values, width = clean.flatten()[places].tolist(), clean.shape[1]
                return [
                    Copy(layer, self._first + place // width, place % width, value)
                    for place, value in zip(places, values, strict=True)
                ]

            scores = ((clean - corrupted) * gradients[layer]).flatten()
            highest, places = scores.topk(min(size, len(scores)))
            scored.extend(zip(as_lists(highest), copies(places.tolist()), strict=True))
            here = [place for place in drawn if 0 <= place - before < counts[layer]]
            found.update(zip(here, copies([place - before for place in here]), strict=True))

        layers = range(len(counts))
        replay(self._architecture, self._rows, layers, read, self._check_cancelled, prefix=self._prefix)
        best = heapq.nlargest(size, scored, key=lambda pair: pair[0])
        return [copy for _, copy in best], [found[place] for place in drawn]
