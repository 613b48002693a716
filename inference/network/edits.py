"""Switching heads and MLPs off, for the length of one forward pass."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from inference.network.architecture import Architecture
from inference.params import Ablation


def silence(values: Tensor, ablation: Ablation, head_dim: int, first_position: int) -> None:
    """Zero a part in place. `values` is [tokens, width]: an MLP's output, or the heads' side by side."""
    tokens = slice(max(ablation.from_position - first_position, 0), None)
    if ablation.head is None:
        values[tokens] = 0
    else:
        values[tokens, ablation.head * head_dim : (ablation.head + 1) * head_dim] = 0


@contextmanager
def ablated(
    architecture: Architecture, ablations: Iterable[Ablation], first_position: int = 0
) -> Iterator[None]:
    """Hooks for a pass over one sequence. They are gone afterwards, whatever happened."""

    def on_heads(ablation: Ablation, module: nn.Module, inputs: tuple[Tensor]) -> None:
        silence(inputs[0][0], ablation, architecture.head_dim, first_position)

    def on_mlp(ablation: Ablation, module: nn.Module, inputs: Any, output: Tensor) -> None:
        silence(output[0], ablation, architecture.head_dim, first_position)

    with ExitStack() as hooks:
        for ablation in ablations:
            block: Any = architecture.blocks[ablation.layer]
            if ablation.mlp:
                hooks.enter_context(block.mlp.register_forward_hook(partial(on_mlp, ablation)))
            else:
                hooks.enter_context(
                    block.attention_output.register_forward_pre_hook(partial(on_heads, ablation))
                )
        yield
