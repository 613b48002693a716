"""Linear layers that share an input, fused into one matrix and run by the quickest kernel."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from inference.decoding.fused.kernels import KERNELS, Float16, Matrix, Product, stock
from inference.network.adapted import low_rank_updates
from inference.network.architecture import set_weight, weight_of

# The most rows that the winners at the first three raced sizes are used for.
ROW_LIMITS = (1, 3, 24)


class Projection:
    """The modules keep working: their weights become views of the fused matrix, at no cost in memory."""

    def __init__(self, linears: list[Any], *, is_read_by_row: bool = False) -> None:
        """Rows of the output layer are looked up, so it keeps its weights beside any packed ones."""
        self._linears, self._is_read_by_row = linears, is_read_by_row
        weights = [weight_of(linear) for linear in linears]
        self._sizes = [len(weight) for weight in weights]
        out, dtype = sum(self._sizes), linears[0].weight.dtype
        fused = _fused(weights)
        self._read_weights_from(lambda: fused)
        bias = None
        if linears[0].bias is not None:
            bias = torch.cat([linear.bias.data for linear in linears])
            bias = functional.pad(bias, (0, len(fused) - out))
        self.matrix = Matrix(fused, bias, out, dtype)
        self._adapter = _fused_adapter(linears, self._sizes)
        # What its kernels hold besides the weights.
        self.copied_bytes = sum(matrix.nbytes for matrix in self._adapter or ())
        self._products: list[Product] = [self._adapted(stock(self.matrix))] * (len(ROW_LIMITS) + 1)

    def use(self, kernel_names: list[str]) -> None:
        built = {name: KERNELS[name](self.matrix) for name in set(kernel_names)}
        self._products = [self._adapted(built[name]) for name in kernel_names]
        if isinstance(only := built[kernel_names[0]], Float16) and not self._is_read_by_row:
            self._read_weights_from(only.unpack)
        elif built.keys() & {"packed", "float16"}:
            self.copied_bytes += self.matrix.weight.nbytes
        del self.matrix

    def _adapted(self, product: Product) -> Product:
        """The adapter's two small products are added to the kernel's, so the weights stay as they are."""
        if self._adapter is None:
            return product
        down, up = self._adapter
        if self.matrix.dtype == down.dtype:
            return lambda x: product(x).addmm_(x @ down, up)
        return lambda x: product(x).add_(x.to(down.dtype) @ down @ up)

    def _read_weights_from(self, read: Callable[[], Tensor]) -> None:
        for linear, size, end in zip(self._linears, self._sizes, accumulate(self._sizes), strict=True):
            set_weight(linear, partial(lambda rows: read()[rows], slice(end - size, end)))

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


def _fused_adapter(linears: list[Any], sizes: list[int]) -> tuple[Tensor, Tensor] | None:
    """All of the modules' LoRA matrices as two, [in, ranks] and [ranks, out]. None if they have none."""
    downs, ups = [], []
    for linear, size, end in zip(linears, sizes, accumulate(sizes), strict=True):
        for update in low_rank_updates(linear) or ():
            downs.append(update.down.T)
            ups.append(functional.pad(update.up.T * update.scale, (end - size, sum(sizes) - end)))
    return (torch.cat(downs, dim=1), torch.cat(ups)) if downs else None


def _fused(weights: list[Tensor]) -> Tensor:
    """One below the other. Float32 on a CPU is padded, so that the rows split evenly among the threads."""
    if not weights[0].is_cpu or weights[0].dtype != torch.float32:
        return torch.cat(weights) if len(weights) > 1 else weights[0].contiguous()
    out = sum(map(len, weights))
    # numpy asks the system for huge pages, which makes streaming the weights quicker.
    fused = torch.from_numpy(
        np.zeros((out + -out % torch.get_num_threads(), weights[0].shape[1]), np.float32)
    )
    torch.cat(weights, out=fused[:out])
    return fused
