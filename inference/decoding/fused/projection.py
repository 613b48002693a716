"""Linear layers that share an input, fused into one matrix and run by the quickest kernel."""

from bisect import bisect_left
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from inference.decoding.fused.kernels import KERNELS, Matrix, Product, stock
from inference.network.architecture import set_weight, weight_of

# The most rows that the winners at the first three raced sizes are used for.
ROW_LIMITS = (1, 3, 24)


class Projection:
    """The modules keep working: their weights become views of the fused matrix, at no cost in memory."""

    def __init__(self, linears: list[Any]) -> None:
        self._linears = linears
        weights = [weight_of(linear) for linear in linears]
        self._sizes = [len(weight) for weight in weights]
        out = sum(self._sizes)
        padded = out + -out % torch.get_num_threads()
        fused = _zeros(padded, weights[0])
        for linear, weight, place in zip(linears, weights, fused[:out].split(self._sizes), strict=True):
            set_weight(linear, place.copy_(weight))
        bias = None
        if linears[0].bias is not None:
            bias = torch.cat([*(linear.bias.data for linear in linears), fused.new_zeros(padded - out)])
        self.matrix = Matrix(fused, bias, out)
        self._products: list[Product] = [stock(self.matrix)] * (len(ROW_LIMITS) + 1)

    def use(self, kernel_names: list[str]) -> None:
        built = {name: KERNELS[name](self.matrix) for name in set(kernel_names)}
        self._products = [built[name] for name in kernel_names]

    def for_rows(self, rows: int) -> Product:
        """The product for contiguous inputs of this many rows."""
        return self._products[bisect_left(ROW_LIMITS, rows)]

    def serve_modules(self) -> None:
        """Make the model's own modules call this, so that a replay gains too."""
        last: list[Any] = []

        def forward(place: int, x: Tensor) -> Tensor:
            # The modules are called in turn on the same tensor: the first call works for all of them.
            if not last or last[0] is not x:
                rows = x.reshape(-1, x.shape[-1]).contiguous()
                last[:] = [
                    x,
                    self.for_rows(len(rows))(rows).unflatten(0, x.shape[:-1]).split(self._sizes, dim=-1),
                ]
            output: Tensor = last[1][place]
            if place == len(self._linears) - 1:
                last.clear()
            return output

        for place, linear in enumerate(self._linears):
            linear.forward = partial(forward, place)


def _zeros(rows: int, like: Tensor) -> Tensor:
    if like.is_cpu and like.dtype == torch.float32:
        # numpy asks the system for huge pages, which makes streaming the weights quicker.
        return torch.from_numpy(np.zeros((rows, like.shape[1]), dtype=np.float32))
    return like.new_zeros(rows, like.shape[1])
