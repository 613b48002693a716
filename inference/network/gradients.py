"""Gradients at the neurons, through a model that was loaded only to be run forward.

Its kernels have no backward pass, and its weights may be packed, in half precision or made under
`inference_mode`, so autograd cannot keep them. Each linear module therefore runs forward as it always does,
and backward by `pulled_back`, which reads one matrix at a time. Each block keeps only its input, and is run
again when its gradient is needed.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from inference.network.architecture import Architecture, is_linear, pulled_back
from inference.network.devices import return_freed_memory
from inference.network.half_weights import stored
from inference.network.interruption import unless_interrupted
from inference.network.model import CancelCheck, Row
from inference.network.prefix import CachedPrefix
from inference.network.replay import LayerState, replay

# Called with a layer and the gradient at its neurons, [rows, tokens, neurons], last layer first.
OnGradient = Callable[[int, Tensor], None]


def neuron_gradients(
    architecture: Architecture,
    row: Row,
    embeddings: Tensor,
    measure: Callable[[Tensor], Tensor],
    on_gradient: OnGradient,
    check_cancelled: CancelCheck,
    prefix: CachedPrefix | None = None,
) -> None:
    """Run `row` once on each of `embeddings`, [rows, tokens after the prefix, hidden], in place of its own.

    `measure` takes the last layer's stream at the last position, [rows, hidden], and gives [rows].
    """

    def report(layer: int, gradient: Tensor) -> None:
        on_gradient(layer, gradient.reshape(*embeddings.shape[:2], -1))
        # What autograd keeps lies between the blocks that it frees, so the heap would grow with each layer.
        return_freed_memory()
        check_cancelled()

    with _differentiable(architecture, report):
        inputs = embeddings.clone().requires_grad_()

        def backward(last: LayerState) -> None:
            # Inside the replay, so that its edits are still in place when a block is run again.
            torch.autograd.grad(measure(last["resid_post"][:, -1]).sum(), inputs)

        with architecture.embedding.register_forward_hook(unless_interrupted(lambda *call: inputs.clone())):
            rows, last_layer = [row] * len(inputs), len(architecture.blocks) - 1
            replay(architecture, rows, [last_layer], backward, check_cancelled, prefix=prefix)


class _Linear(torch.autograd.Function):
    """It keeps neither its input nor its weights, as only the input's gradient is wanted."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, product: Callable[[Tensor], Tensor], back: Any) -> Tensor:
        ctx.back = back
        # A kernel may give a view, which autograd would not let the model change in place.
        return product(x).clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.back(*gradients), None, None


@contextmanager
def _differentiable(architecture: Architecture, on_gradient: OnGradient) -> Iterator[None]:
    layers = {block.down_projection: layer for layer, block in enumerate(architecture.blocks)}

    def back(linear: nn.Module, gradient: Tensor) -> Tensor:
        pulled = pulled_back(linear, gradient.float())
        if linear in layers:
            on_gradient(layers[linear], pulled)
        return pulled.to(architecture.dtype)

    def run_linear(linear: nn.Module, product: Callable[[Tensor], Tensor], x: Tensor) -> Any:
        return _Linear.apply(x, product, partial(back, linear))

    with ExitStack() as stack:

        def replace_forward(module: nn.Module, forward: Callable[..., Any]) -> None:
            own = module.forward
            stack.enter_context(
                mock.patch.object(module, "forward", unless_interrupted(partial(forward, own), own))
            )

        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        # On a GPU, autograd would otherwise call the hooks and `CancelCheck` from a thread of its own.
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        for module in {architecture.head, *_down_to_linears(architecture.decoder)}:
            if is_linear(module):
                replace_forward(module, partial(run_linear, module))
            else:
                for tensors in (module._parameters, module._buffers):
                    stack.enter_context(mock.patch.dict(tensors, _copies(tensors)))
        for block in architecture.blocks:
            replace_forward(block.module, partial(checkpoint, use_reentrant=False, preserve_rng_state=False))
        yield


def _down_to_linears(module: nn.Module) -> Iterator[nn.Module]:
    """Every module, but for embedding tables and for what is inside a linear module, such as its adapter."""
    if not isinstance(module, nn.Embedding):
        yield module
    for child in () if is_linear(module) else module.children():
        yield from _down_to_linears(child)


def _copies(tensors: Mapping[str, Tensor | None]) -> dict[str, Tensor]:
    """Of the small tensors that are left, such as the norms' gains, in a form that autograd may keep."""
    return {name: stored(one).to(one.dtype, copy=True) for name, one in tensors.items() if one is not None}
