"""A request's ablations and edits as tensor edits. An edit's texts are run here, on the intact model."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from inference.errors import InvalidInput
from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.replay import replay
from inference.params import Ablation
from inference.params.edits import Edit


def tensor_edits(
    model: LoadedModel, ablate: Sequence[Ablation], edits: Sequence[Edit], check_cancelled: CancelCheck
) -> tuple[TensorEdit, ...]:
    """Ablations first, then the edits in their order. The edits' texts must be token ids by now."""
    for part in ablate:
        model.require("ablation")
        if part.head is not None:
            model.require_heads(part.layer, "ablate")
    return (*map(TensorEdit.of, ablate), *(_with_values(model, edit, check_cancelled) for edit in edits))


def _with_values(model: LoadedModel, edit: Edit, check_cancelled: CancelCheck) -> TensorEdit:
    model.require_site(edit.site)
    if edit.head is not None:
        model.require_heads(edit.layer, "edits")

    def read(ids: str | tuple[int, ...] | None) -> Tensor:
        """The site's values for one text: float32 [tokens, width]."""
        assert isinstance(ids, tuple), "A plan encodes an edit's texts."
        seen: list[Tensor] = []
        rows, architecture = [Row(list(ids))], model.architecture
        replay(
            architecture, rows, [edit.layer], lambda state: seen.append(state[edit.site][0]), check_cancelled
        )
        values = seen[0].float()
        return values if edit.head is None else values.chunk(architecture.num_heads, dim=1)[edit.head]

    positions, value = edit.positions, None
    if edit.op == "mean":
        # The first position is left out, as its values are often far larger than any other's.
        value = torch.cat([read(ids)[1:] for ids in edit.texts]).mean(dim=0)
    elif edit.op == "patch":
        values = read(edit.text)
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
    return TensorEdit(edit.site, edit.layer, edit.head, positions, edit.from_position, op, value)
