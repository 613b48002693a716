"""Weights that stay in the half precision in which they were published, while all arithmetic is float32.

Widening is exact, so the numbers are those of the float32 model at half its memory.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only

HALF_DTYPES = (torch.float16, torch.bfloat16)
# How many weights are widened at a time: on a CPU few enough to stay in the cache, elsewhere few launches.
CPU_TILE, GPU_TILE = 2**20, 2**26

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]


class HalfWeight(Tensor):
    """A parameter that any model's code can use as float32. `read` gives the values as they are stored.

    A product, an embedding and an index, such as one expert's, widen only what they need at the moment.
    Any other operation gets a whole float32 copy for its duration.
    """

    read: Callable[[], Tensor]

    @staticmethod
    def __new__(cls: Any, values: Tensor) -> "HalfWeight":
        weight = Tensor._make_wrapper_subclass(cls, values.shape, dtype=torch.float32, device=values.device)
        weight.read = lambda: values
        return weight

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.linear and len(args) > 1:
            return widened_linear(args[0], stored(args[1]), *args[2:], **kwargs)
        if func in (functional.embedding, Tensor.__getitem__):
            return func(*tree_map_only(cls, stored, args), **kwargs).float()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func._schema.is_mutable and isinstance(args[0], cls):
            raise TypeError("A weight that is stored in half precision cannot be changed in place.")
        args, kwargs = tree_map_only(cls, lambda weight: weight.read().float(), (args, kwargs or {}))
        return func(*args, **kwargs)


# Otherwise torch would try to make a widened copy a view of the parameter, and fail.
@torch.inference_mode()
def hold_as_published(network: nn.Module) -> None:
    """Make each half-precision parameter a `HalfWeight`. Tied ones stay tied."""
    wrapped = {id(one): HalfWeight(one.data) for one in network.parameters() if one.dtype in HALF_DTYPES}
    for module in network.modules():
        held: dict[str, Any] = module._parameters
        held.update({name: wrapped[id(one)] for name, one in held.items() if id(one) in wrapped})


def stored(weight: Tensor) -> Tensor:
    """A parameter's values in the precision in which they are held."""
    return weight.read() if isinstance(weight, HalfWeight) else weight.data


def stored_bytes(weight: Tensor) -> int:
    return weight.numel() * (2 if isinstance(weight, HalfWeight) else weight.element_size())


def tiles_of(weight: Tensor) -> list[slice]:
    """The rows of a matrix [out, in] that are widened together."""
    rows = max(1, (CPU_TILE if weight.is_cpu else GPU_TILE) // weight.shape[1])
    return [slice(start, start + rows) for start in range(0, len(weight), rows)]


def widened_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, linear: Linear = functional.linear
) -> Tensor:
    """Float32 [..., in] times a half-precision [out, in], in float32, one tile at a time."""
    tiles = tiles_of(weight)
    if len(tiles) == 1:
        return linear(x, weight.float(), bias)
    y, widened = x.new_empty(*x.shape[:-1], len(weight)), x.new_empty(weight[tiles[0]].shape)
    for tile in tiles:
        rows = weight[tile]
        y[..., tile] = linear(x, widened[: len(rows)].copy_(rows), None if bias is None else bias[tile])
    return y
