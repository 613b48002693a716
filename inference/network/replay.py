"""One teacher-forced pass over known ids, shown to a reader layer by layer."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from inference.network.architecture import Architecture
from inference.network.attention import AttentionState, listener
from inference.network.edits import ablated
from inference.network.model import CancelCheck, never_cancel
from inference.params import Ablation


@dataclass(init=False)
class LayerState:
    """What one block saw and made, each [tokens, width]. A part that the model lacks is never set."""

    layer: int
    resid_pre: Tensor
    resid_post: Tensor
    mlp_out: Tensor
    o_proj: Tensor
    # The heads' outputs side by side, before the output projection.
    heads: Tensor
    attention: AttentionState


class _ReadEnough(Exception):
    pass


def replay(
    architecture: Architecture,
    ids: list[int],
    layers: Collection[int],
    read: Callable[[LayerState], None],
    ablate: Iterable[Ablation] = (),
    check_cancelled: CancelCheck = never_cancel,
) -> None:
    """Call `read` after each of `layers`, in order. Only one layer's tensors are held at a time."""
    state = LayerState()

    def enter(layer: int, module: Any, inputs: tuple[Tensor, ...], options: dict[str, Any]) -> None:
        check_cancelled()
        state.layer = layer
        state.resid_pre = _sequence(inputs or options["hidden_states"])

    def keep_input(name: str, module: Any, inputs: Any) -> None:
        setattr(state, name, _sequence(inputs))

    def keep_output(name: str, module: Any, inputs: Any, output: Any) -> None:
        setattr(state, name, _sequence(output))

    def leave(module: Any, inputs: Any, output: Any) -> None:
        nonlocal state
        state.resid_post = _sequence(output)
        if state.layer in layers:
            read(state)
        if state.layer == max(layers):
            raise _ReadEnough
        state = LayerState()

    # Ablation hooks go on first, so that the readers see what the model itself goes on with.
    with ablated(architecture, ablate), ExitStack() as hooks, suppress(_ReadEnough):
        hooks.callback(listener.reset, listener.set(lambda seen: setattr(state, "attention", seen)))
        for layer, block in enumerate(architecture.blocks):
            hooks.enter_context(
                block.module.register_forward_pre_hook(partial(enter, layer), with_kwargs=True)
            )
            hooks.enter_context(block.module.register_forward_hook(leave))
            if block.mlp is not None:
                hooks.enter_context(block.mlp.register_forward_hook(partial(keep_output, "mlp_out")))
            if (projection := block.attention_output) is not None:
                hooks.enter_context(projection.register_forward_pre_hook(partial(keep_input, "heads")))
                hooks.enter_context(projection.register_forward_hook(partial(keep_output, "o_proj")))
        device = next(architecture.decoder.parameters()).device
        architecture.decoder(input_ids=torch.tensor([ids], device=device), use_cache=False)


def _sequence(values: Any) -> Tensor:
    """The one sequence of a module's input or output, which may come in a tuple."""
    tensor: Tensor = values if isinstance(values, Tensor) else values[0]
    return tensor.reshape(-1, tensor.shape[-1])
