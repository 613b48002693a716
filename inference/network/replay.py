"""Replay: one teacher-forced pass over known ids, shown to a reader layer by layer.

A sweep of many variations is quick through three things: a batch of rows, a start at a later layer from a
kept residual stream, and a prefix whose keys and values are computed once.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from inference.network.architecture import Architecture
from inference.network.attention import AttentionInputs, AttentionState, listener, rewiring
from inference.network.edits import PassEdits
from inference.network.interruption import unless_interrupted
from inference.network.model import CancelCheck, Row, never_cancel
from inference.network.prefix import CachedPrefix
from inference.network.sites import hooked

# Given a layer and its attention's inputs, it gives those to use instead.
Rewire = Callable[[int, AttentionInputs], AttentionInputs]


@dataclass
class LayerState:
    """One block's tensors by site, each [batch, tokens, width]. A part that the block lacks is absent."""

    layer: int
    tensors: dict[str, Tensor] = field(default_factory=dict)
    attention: AttentionState | None = None

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def row(self, row: int) -> "LayerState":
        """One row's tensors, without the batch axis."""
        tensors = {name: values[row] for name, values in self.tensors.items()}
        return LayerState(self.layer, tensors, self.attention and self.attention.row(row))

    def since(self, start: int) -> "LayerState":
        """Without the first tokens, as if they had been a cached prefix."""
        tensors = {name: values[..., start:, :] for name, values in self.tensors.items()}
        return LayerState(self.layer, tensors, self.attention and self.attention.since(start))


@dataclass(frozen=True)
class Start:
    """Skip the layers before `layer`. `residual` is its `resid_pre`: [batch or 1, tokens, hidden]."""

    layer: int
    residual: Tensor


class _ReadEnough(Exception):
    pass


def replay(
    architecture: Architecture,
    rows: Sequence[Row],
    layers: Collection[int],
    read: Callable[[LayerState], None],
    check_cancelled: CancelCheck = never_cancel,
    *,
    start: Start | None = None,
    prefix: CachedPrefix | None = None,
    rewire: Rewire | None = None,
) -> None:
    """Call `read` after each of `layers`, in order. Only one layer's tensors are held at a time.

    Shorter rows are padded at the end, where no earlier token can see it. With a `prefix`, every row's ids
    begin with the prefix's, and the tensors cover only the rest. `start` and `prefix` need a model that
    `can_resume`.
    """
    state, skipped, last_layer = LayerState(0), len(prefix) if prefix else 0, max(layers)

    def observe(layer: int, name: str, values: Tensor) -> None:
        nonlocal state
        if name == "resid_pre":
            check_cancelled()
            state = LayerState(layer)
        state.tensors[name] = values
        if name == "resid_post":
            if layer in layers:
                read(state)
            if layer == last_layer:
                raise _ReadEnough

    longest = max(len(row.ids) for row in rows)
    ids = [row.ids[skipped:] + [0] * (longest - len(row.ids)) for row in rows]
    options: dict[str, Any] = {"use_cache": prefix is not None}
    if prefix is not None:
        options[str(architecture.cache_argument)] = prefix.for_one_pass(len(rows))
    edits = PassEdits([row.edits for row in rows], [skipped] * len(rows), architecture.num_heads)
    with ExitStack() as stack, suppress(_ReadEnough):
        if start is not None:
            _skip_to(start, architecture, len(rows), stack)
        stack.enter_context(hooked(architecture, edits, observe))
        stack.callback(listener.reset, listener.set(lambda seen: setattr(state, "attention", seen)))
        if rewire is not None:
            stack.callback(rewiring.reset, rewiring.set(lambda inputs: rewire(state.layer, inputs)))
        architecture.decoder(input_ids=torch.tensor(ids, device=architecture.device), **options)


def _skip_to(start: Start, architecture: Architecture, rows: int, stack: ExitStack) -> None:
    """Make the earlier blocks pass their input on, and give the first real one the kept stream."""

    def enter(module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return start.residual.expand(rows, -1, -1), *inputs[1:]

    for block in architecture.blocks[: start.layer]:
        pass_on = partial(_pass_on, architecture.blocks_return_tuples)
        block.module.forward = unless_interrupted(pass_on, block.module.forward)
        stack.callback(delattr, block.module, "forward")
    first = architecture.blocks[start.layer].module
    stack.enter_context(first.register_forward_pre_hook(unless_interrupted(enter)))


def _pass_on(as_tuple: bool, hidden: Tensor, *args: Any, **options: Any) -> Any:
    return (hidden, None) if as_tuple else hidden
