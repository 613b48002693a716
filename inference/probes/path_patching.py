"""Path patching: one head's output is copied from the clean run, and only the receivers see the change.

After Wang et al., "Interpretability in the Wild" (arXiv:2211.00593). A cell takes two passes over the
corrupted prompt:

1. The sender has its clean output, every other head is frozen at its corrupted one, and MLPs run. This gives
   the receivers' inputs or, for a path to the logits, the measure itself.
2. Those inputs alone are replaced, and all else runs freely.

The first pass covers only the layers from the sender to the last receiver, and the second those from the
first receiver on.
"""

from collections import defaultdict
from collections.abc import Iterator

from torch import Tensor

from inference.network.attention import AttentionInputs
from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.replay import LayerState
from inference.probes.sweep import BaseRun, Measure, Variation
from inference.questions.receivers import Receivers

_INPUT_NAMES = {"q": "query", "k": "key", "v": "value"}


class PathRun(BaseRun):
    """The corrupted run. A variation's row is a cell's first pass."""

    def __init__(
        self,
        model: LoadedModel,
        row: Row,
        measure: Measure,
        check_cancelled: CancelCheck,
        receivers: Receivers,
    ) -> None:
        self._receivers, self._row = receivers, row
        self._heads_by_layer: dict[int, list[int]] = defaultdict(list)
        for layer, head in receivers.heads:
            model.require("attention")
            model.require_heads(layer, "to")
            self._heads_by_layer[layer].append(head)
        receivers.require_senders(first_layer=model.architecture.attention_layers[0])
        super().__init__(model, row, measure, check_cancelled, keep=["resid_post", "head"])

    def paths_from(self, clean: BaseRun, first: int) -> Iterator[Variation]:
        """A cell for each head that lies before a receiver. The two runs are the same up to `first`."""
        architecture, length = self._model.architecture, len(self._row.ids)
        if not self._receivers.heads and self._model.capabilities.can_resume:
            # Only heads mix positions, and they are frozen, so no earlier position reaches the measure.
            first = max(first, length - 1)
        positions, heads = tuple(range(first, length)), architecture.num_heads
        sending = self._receivers.sending_layers(len(architecture.blocks))
        layers = [layer for layer in architecture.attention_layers if layer in sending and positions]
        frozen = [
            TensorEdit("head", layer, positions=positions, value=self.kept["head", layer][first:])
            for layer in layers
        ]
        for place, layer in enumerate(layers):
            for head, values in enumerate(clean.kept["head", layer][first:].chunk(heads, dim=1)):
                sender = TensorEdit("head", layer, head, positions, value=values)
                edits = (*self._row.edits, *frozen[place + 1 :], sender)
                yield Variation(layer * heads + head, Row(self._row.ids, edits=edits), first, layer)

    def _run(self, batch: list[Variation]) -> list[float]:
        if not self._receivers.heads:
            return super()._run(batch)
        name, heads = _INPUT_NAMES[str(self._receivers.input)], self._model.architecture.num_heads
        layers = [layer for layer in self._heads_by_layer if layer > batch[0].first_layer]
        received: dict[int, Tensor] = {}

        def record(state: LayerState) -> None:
            inputs, tokens = getattr(state.attention, name), state["resid_pre"].shape[1]
            groups = [head * inputs.shape[1] // heads for head in self._heads_by_layer[state.layer]]
            received[state.layer] = inputs[:, groups, -tokens:]

        def rewire(layer: int, inputs: AttentionInputs) -> AttentionInputs:
            if layer not in received:
                return inputs
            return with_input(inputs, name, self._heads_by_layer[layer], received[layer])

        self._replay(batch, layers, record)
        freely = [Variation(one.cell, self._row, one.first_position, min(layers)) for one in batch]
        return self._measure_each(freely, rewire)


def with_input(inputs: AttentionInputs, name: str, heads: list[int], values: Tensor) -> AttentionInputs:
    """With one input of `heads` replaced at the last tokens. `values` is [batch, heads, tokens, head_dim].

    Each head gets its own copy of its group's keys and values, so that the rest of the group sees no change.
    """
    if name != "query":
        copies = inputs.query.shape[1] // inputs.key.shape[1]
        inputs = AttentionInputs(
            inputs.query, *(part.repeat_interleave(copies, dim=1) for part in inputs[1:])
        )
    changed = getattr(inputs, name).clone()
    changed[:, heads, -values.shape[2] :] = values
    return inputs._replace(**{name: changed})
