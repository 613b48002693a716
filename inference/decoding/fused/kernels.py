"""Ways to multiply by a weight matrix on a CPU, and the race that picks among them.

Which is quickest depends on the processor and on the number of rows, and three use operators that torch does
not promise to keep. So each is timed at load, and one that fails or disagrees with stock is left out.
"""

import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

logger = logging.getLogger(__name__)

# [rows, in] -> [rows, out]
Product = Callable[[Tensor], Tensor]

# The row counts that are raced: one sequence, a small batch, a batch, and a replay, a lens or a sweep.
RACED_ROWS = (1, 2, 8, 160)
RACE_ROUNDS = 5
# Enough weights that they come from memory, as they do in decoding, and not from the cache.
RACED_BYTES = 96 * 2**20
# bfloat16 weights fit float16 but for the very smallest, which move by up to 3e-8.
FLOAT16_MAX_CHANGE = 1e-7
# FBGEMM passes over its output several times, so an output layer goes in tiles that stay in the cache.
FLOAT16_TILE = 8192


@dataclass(frozen=True)
class Matrix:
    """weight: [padded out, in]; bias: [padded out]. Padding lets the rows split evenly among threads."""

    weight: Tensor
    bias: Tensor | None
    out: int

    @property
    def unpadded(self) -> tuple[Tensor, Tensor | None]:
        return self.weight[: self.out], None if self.bias is None else self.bias[: self.out]


def stock(matrix: Matrix) -> Product:
    weight, bias = matrix.unpadded
    return lambda x: functional.linear(x, weight, bias)


def split(matrix: Matrix) -> Product:
    """One slice of the matrix for each thread, which streams it from memory at full speed."""
    threads, (padded, width) = torch.get_num_threads(), matrix.weight.shape
    slices = matrix.weight.view(threads, -1, width)
    bias = None if matrix.bias is None else matrix.bias.view(threads, -1, 1)

    def product(x: Tensor) -> Tensor:
        rows = x.shape[0]
        columns = x.as_strided((threads, width, rows), (0, 1, width))
        y = torch.bmm(slices, columns) if bias is None else torch.baddbmm(bias, slices, columns)
        return (
            y.as_strided((1, matrix.out), (padded, 1))
            if rows == 1
            else y.view(padded, rows)[: matrix.out].T.contiguous()
        )

    return product


def onednn(matrix: Matrix) -> Product:
    """oneDNN on the weights as they lie. With many rows it nears `packed`, and needs no copy."""
    return _onednn_product(*matrix.unpadded)


def packed(matrix: Matrix) -> Product:
    """oneDNN, on a copy of the weights in its own layout."""
    weight, bias = matrix.unpadded
    return _onednn_product(torch.ops.mkldnn._reorder_linear_weight(weight), bias)


def _onednn_product(weight: Tensor, bias: Tensor | None) -> Product:
    linear = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: linear(x, weight, bias, "none", [], "")


def float16(matrix: Matrix) -> Product:
    """FBGEMM, with float32 arithmetic on a float16 copy of the weights: half the bytes to read."""
    weight, bias = matrix.unpadded
    tiles = [slice(start, start + FLOAT16_TILE) for start in range(0, matrix.out, FLOAT16_TILE)]
    prepack, operator = torch.ops.quantized.linear_prepack_fp16, torch.ops.quantized.linear_dynamic_fp16.op
    stored = [prepack(weight[tile], None if bias is None else bias[tile]) for tile in tiles]

    def linear(x: Tensor, weights: object) -> Tensor:
        # Else torch asks the packed weights for an override, by an exception that costs as much as a product.
        with torch._C.DisableTorchFunctionSubclass():
            y: Tensor = operator(x, weights)
        return y

    if len(stored) == 1:
        return lambda x: linear(x, stored[0])

    def product(x: Tensor) -> Tensor:
        y = x.new_empty(len(x), matrix.out)
        for tile, weights in zip(tiles, stored, strict=True):
            y[:, tile] = linear(x, weights)
        return y

    return product


KERNELS: dict[str, Callable[[Matrix], Product]] = {
    "stock": stock,
    "split": split,
    "onednn": onednn,
    "packed": packed,
    "float16": float16,
}
# Each keeps a copy of the weights, and the memory budget allows for one.
COPYING = ("packed", "float16")


def race(matrices: list[Matrix]) -> list[str]:
    """The quickest sound kernel for each of `RACED_ROWS`, for a model with these matrices."""
    names = [name for name in KERNELS if name != "float16" or all(map(_fits_float16, matrices))]
    bytes_before = itertools.accumulate((matrix.weight.nbytes for matrix in matrices), initial=0)
    raced = [matrix for matrix, before in zip(matrices, bytes_before, strict=False) if before < RACED_BYTES]
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(max(RACED_ROWS), matrix.weight.shape[1], generator=generator) for matrix in raced]
    entrants = {name: products for name in names if (products := _entrant(name, raced, inputs[0]))}
    few = [_best_times(entrants, [x[:rows] for x in inputs]) for rows in RACED_ROWS[:-1]]
    # Many rows are bound by arithmetic, so some of the matrices tell as much as all. `split` must then
    # transpose its output, which costs the lens more than the race would show.
    some = math.ceil(len(raced) / 3)
    for_many = {name: products[:some] for name, products in entrants.items() if name != "split"}
    return _winners([*few, _best_times(for_many, inputs[:some])])


def _winners(times: list[dict[str, float]]) -> list[str]:
    """From each row count's seconds by kernel. Only the copying kernel that gains most overall can win."""

    def without(left_out: str) -> list[tuple[float, str]]:
        return [min((spent, name) for name, spent in one.items() if name != left_out) for one in times]

    best = min(map(without, COPYING), key=lambda team: math.prod(spent for spent, _ in team))
    return [name for _, name in best]


def _best_times(entrants: dict[str, list[Product]], inputs: list[Tensor]) -> dict[str, float]:
    best = dict.fromkeys(entrants, math.inf)
    for _ in range(RACE_ROUNDS):
        for name, products in entrants.items():
            started = time.perf_counter()
            for product, x in zip(products, inputs, strict=True):
                product(x)
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def _fits_float16(matrix: Matrix) -> bool:
    return all((rows.half() - rows).abs_().max() < FLOAT16_MAX_CHANGE for rows in matrix.weight.split(512))


def _entrant(name: str, matrices: list[Matrix], x: Tensor) -> list[Product] | None:
    try:
        products = [KERNELS[name](matrix) for matrix in matrices]
        for rows in RACED_ROWS:
            expected = stock(matrices[0])(x[:rows])
            tolerance = 1e-5 * float(expected.abs().max())
            torch.testing.assert_close(products[0](x[:rows]), expected, rtol=0, atol=tolerance)
    except Exception as error:
        logger.info("The %s kernel is left out: %s", name, type(error).__name__)
        return None
    return products
