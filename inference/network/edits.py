"""Edits: changes to a site's values, as plain data, and the one function that applies them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

from inference.params import Ablation
from inference.params.edits import Site, after_deleting


@dataclass(frozen=True, eq=False)
class TensorEdit:
    """Set a site to `value`, or add that to it: at `positions`, or else from `from_position` on.

    `value` is [width] for all those positions, [len(positions), width], or None for zero. With a `head`,
    the width is that head's, and with a neuron's `index` it is 1.
    """

    site: Site
    layer: int
    head: int | None = None
    positions: tuple[int, ...] | None = None
    from_position: int = 0
    op: Literal["set", "add"] = "set"
    value: Tensor | None = None
    index: int | None = None

    @classmethod
    def of(cls, part: Ablation) -> "TensorEdit":
        return cls("mlp_out" if part.mlp else "head", part.layer, part.head, from_position=part.from_position)

    def covers(self, position: int) -> bool:
        return position >= self.from_position if self.positions is None else position in self.positions

    def without(self, start: int, end: int) -> "TensorEdit":
        """The same edit on the same tokens, once those from `start` up to `end` are deleted."""
        if self.positions is None:
            return replace(self, from_position=after_deleting(self.from_position, start, end))
        kept = [place for place, position in enumerate(self.positions) if not start <= position < end]
        return replace(
            self,
            positions=tuple(after_deleting(self.positions[place], start, end) for place in kept),
            value=self.value[kept] if self.value is not None and self.value.dim() == 2 else self.value,
        )


class PassEdits:
    """The edits of one forward pass: for each row of its batch, the row's edits and its first position."""

    def __init__(
        self, edits: Sequence[Sequence[TensorEdit]], first_positions: Sequence[int], heads: int
    ) -> None:
        self._edits, self._first_positions, self._heads = edits, first_positions, heads
        self._at: dict[tuple[Site, int], list[tuple[int, TensorEdit]]] = defaultdict(list)
        for row, row_edits in enumerate(edits):
            for edit in row_edits:
                self._at[edit.site, edit.layer].append((row, edit))

    def apply(self, site: Site, layer: int, values: Tensor, scale: float = 1.0) -> Tensor:
        """An edited copy of `values`, or the same tensor if no edit is here.

        `values` is [batch, tokens, width] or [batch × tokens, width]. The site is `values` × `scale`.
        """
        if (site, layer) not in self._at:
            return values
        edited = self.by_row(values).clone()
        for row, edit in self._at[site, layer]:
            target = edited[row]
            if edit.head is not None:
                target = target.unflatten(1, (self._heads, -1))[:, edit.head]
            elif edit.index is not None:
                target = target[:, edit.index, None]
            _apply(edit, target, self._first_positions[row], scale)
        return edited.reshape(values.shape)

    def by_row(self, values: Tensor) -> Tensor:
        """[batch, tokens, width], from that shape or from [batch × tokens, width]."""
        return values.reshape(len(self._edits), -1, values.shape[-1])

    def zeroing(self) -> "PassEdits":
        """Only the edits that set a site to zero."""
        kept = [[edit for edit in row if edit.op == "set" and edit.value is None] for row in self._edits]
        return PassEdits(kept, self._first_positions, self._heads)


def _apply(edit: TensorEdit, values: Tensor, first_position: int, scale: float) -> None:
    """In place. `values` is [tokens, width], for the positions from `first_position` on."""
    value = values.new_zeros(()) if edit.value is None else edit.value.to(values) / scale
    tokens: slice | list[int] = slice(max(edit.from_position - first_position, 0), None)
    if edit.positions is not None:
        in_pass = range(first_position, first_position + len(values))
        places = [place for place, position in enumerate(edit.positions) if position in in_pass]
        tokens = [edit.positions[place] - first_position for place in places]
        value = value[places] if value.dim() == 2 else value
    values[tokens] = value if edit.op == "set" else values[tokens] + value
