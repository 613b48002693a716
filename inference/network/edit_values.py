"""A request's ablations and edits as tensor edits. An edit's texts are run here, on the intact model."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import torch
from msgspec import UNSET
from torch import Tensor

from inference.errors import InvalidInput
from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.replay import LayerState, replay
from inference.params import Ablation
from inference.params.edits import Edit, EditText, Site


class _Part(NamedTuple):
    """What an edit changes in its layer: a site, or one head or neuron of it."""

    site: Site
    head: int | None
    neuron: int | None

    @classmethod
    def of(cls, edit: Edit) -> "_Part":
        return cls(edit.site, edit.head, None if edit.index is UNSET else edit.index)

    def read(self, state: LayerState, heads: int) -> Tensor:
        """Float32 [tokens, width]. A copy, so that one neuron does not keep its whole layer in memory."""
        values = state[self.site][0]
        if self.head is not None:
            values = values.chunk(heads, dim=1)[self.head]
        elif self.neuron is not None:
            values = values[:, self.neuron, None]
        return values.to(torch.float32, copy=True)


# By text, layer and part.
Readings = dict[tuple[EditText, int, _Part], Tensor]


def tensor_edits(
    model: LoadedModel, ablate: Sequence[Ablation], edits: Sequence[Edit], check_cancelled: CancelCheck
) -> tuple[TensorEdit, ...]:
    """Ablations first, then the edits in their order. The edits' texts must be token ids by now."""
    for part in ablate:
        model.require("ablation")
        if part.head is not None:
            model.require_heads(part.layer, "ablate")
    for edit in edits:
        model.require_site(edit.site)
        if edit.head is not None:
            model.require_heads(edit.layer, "edits")
        if edit.index is not UNSET:
            model.require_neuron(edit.layer, edit.index, "edits")
    readings = _read_texts(model, edits, check_cancelled)
    return (*map(TensorEdit.of, _earliest(ablate)), *(_with_values(model, edit, readings) for edit in edits))


def _earliest(ablate: Sequence[Ablation]) -> list[Ablation]:
    """One for each part, since a part that is off from a position on is off at all later ones."""
    latest_first = sorted(ablate, key=lambda part: -part.from_position)
    return list({(part.layer, part.head): part for part in latest_first}.values())


def _read_texts(model: LoadedModel, edits: Sequence[Edit], check_cancelled: CancelCheck) -> Readings:
    """Each text is run once, however many edits use it."""
    wanted: dict[EditText, dict[int, set[_Part]]] = defaultdict(lambda: defaultdict(set))
    for edit in edits:
        for ids in edit.all_texts:
            wanted[ids][edit.layer].add(_Part.of(edit))
    readings: Readings = {}

    def keep(ids: EditText, state: LayerState) -> None:
        for part in wanted[ids][state.layer]:
            readings[ids, state.layer, part] = part.read(state, model.architecture.num_heads)

    for ids, layers in wanted.items():
        assert isinstance(ids, tuple), "A plan encodes an edit's texts."
        replay(model.architecture, [Row(list(ids))], list(layers), partial(keep, ids), check_cancelled)
    return readings


def _with_values(model: LoadedModel, edit: Edit, readings: Readings) -> TensorEdit:
    part = _Part.of(edit)

    def read(ids: EditText) -> Tensor:
        return readings[ids, edit.layer, part]

    positions, value = edit.positions, None
    if edit.op == "mean":
        # The first position is left out, as its values are often far larger than any other's.
        value = torch.cat([read(ids)[1:] for ids in edit.texts]).mean(dim=0)
    elif edit.op == "patch":
        values = read(edit.text or ())
        positions = tuple(p for p in positions or range(edit.from_position, len(values)) if p < len(values))
        value = values[list(positions)]
    elif edit.op == "add":
        plus, minus = (
            torch.stack([read(ids)[-1] for ids in side]).mean(dim=0) for side in (edit.plus, edit.minus)
        )
        value = (edit.strength or 0) * (plus - minus)
        if not value.to(model.dtype).isfinite().all():
            message = (
                f"In edits, strength {edit.strength:g} overflows this model's numbers. Use a smaller one."
            )
            raise InvalidInput.of("edits", message)
    op: Literal["set", "add"] = "add" if edit.op == "add" else "set"
    return TensorEdit(edit.site, edit.layer, edit.head, positions, edit.from_position, op, value, part.neuron)
