"""Ways to multiply by a weight matrix on a CPU, and the race that picks among them.

Which is quickest depends on the processor and on the number of rows, and three use operators that torch does
not promise to keep. So each is timed at load, and one that fails or disagrees with stock is left out.
Weights in half precision are held once: by the float16 kernel or, failing that, as they were published.
"""

import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from inference.network.half_weights import Linear, tiles_of, widened_linear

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
# Float32 weights up to this size may have a packed copy beside them.
MOST_COPIED_BYTES = 2**30


@dataclass(frozen=True)
class Matrix:
    """weight: [padded out, in]; bias: [padded out]. Padding lets the rows split evenly among threads.

    The arithmetic is in `dtype`, which may be wider than the weight's.
    """

    weight: Tensor
    bias: Tensor | None
    out: int
    dtype: torch.dtype = torch.float32

    @property
    def is_widened(self) -> bool:
        return self.weight.dtype != self.dtype

    @property
    def unpadded(self) -> tuple[Tensor, Tensor | None]:
        return self.weight[: self.out], None if self.bias is None else self.bias[: self.out]


def stock(matrix: Matrix) -> Product:
    return _product(matrix, functional.linear)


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
    return _product(matrix, _onednn_linear)


def packed(matrix: Matrix) -> Product:
    """oneDNN, on a copy of the weights in its own layout."""
    weight, bias = matrix.unpadded
    return partial(_onednn_linear, weight=torch.ops.mkldnn._reorder_linear_weight(weight), bias=bias)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return y


def _product(matrix: Matrix, linear: Linear) -> Product:
    weight, bias = matrix.unpadded
    if matrix.is_widened:
        return lambda x: widened_linear(x, weight, bias, linear=linear)
    return lambda x: linear(x, weight, bias)


class Float16:
    """FBGEMM, with float32 arithmetic on float16 weights in its own layout: half the bytes to read."""

    def __init__(self, matrix: Matrix) -> None:
        weight, bias = matrix.unpadded
        prepack = torch.ops.quantized.linear_prepack_fp16
        self._operator, self._out = torch.ops.quantized.linear_dynamic_fp16.op, matrix.out
        self._tiles = [slice(start, start + FLOAT16_TILE) for start in range(0, matrix.out, FLOAT16_TILE)]
        self._packed = [prepack(weight[t].float(), None if bias is None else bias[t]) for t in self._tiles]

    def __call__(self, x: Tensor) -> Tensor:
        # Else torch asks the packed weights for an override, by an exception that costs as much as a product.
        with torch._C.DisableTorchFunctionSubclass():
            if len(self._packed) == 1:
                return self._operator(x, self._packed[0])
            y = x.new_empty(len(x), self._out)
            for tile, weights in zip(self._tiles, self._packed, strict=True):
                y[:, tile] = self._operator(x, weights)
        return y

    def unpack(self) -> Tensor:
        """[out, in]. It is far slower than a product."""
        return torch.cat([torch.ops.quantized.linear_unpack_fp16(one)[0].half() for one in self._packed])


KERNELS: dict[str, Callable[[Matrix], Product]] = {
    "stock": stock,
    "split": split,
    "onednn": onednn,
    "packed": packed,
    "float16": Float16,
}


def race(matrices: list[Matrix]) -> list[str]:
    """The quickest sound kernel for each of `RACED_ROWS`, for a model with these matrices."""
    bytes_before = itertools.accumulate((matrix.weight.nbytes for matrix in matrices), initial=0)
    raced = [matrix for matrix, before in zip(matrices, bytes_before, strict=False) if before < RACED_BYTES]
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(max(RACED_ROWS), matrix.weight.shape[1], generator=generator) for matrix in raced]
    if not any(matrix.is_widened for matrix in matrices):
        may_copy = sum(matrix.weight.nbytes for matrix in matrices) <= MOST_COPIED_BYTES
        names = ["stock", "split", "onednn", *(["packed"] if may_copy else [])]
    elif all(map(_fits_float16, matrices)) and _entrant("float16", raced[:1], inputs[0]):
        # It is the quickest for few rows and near the best for many, and any rival would need a second copy.
        return ["float16"] * len(RACED_ROWS)
    else:
        names = ["stock", "onednn"]
    entrants = {name: products for name in names if (products := _entrant(name, raced, inputs[0]))}
    few = [_best_times(entrants, [x[:rows] for x in inputs]) for rows in RACED_ROWS[:-1]]
    # Many rows are bound by arithmetic, so some of the matrices tell as much as all. `split` must then
    # transpose its output, which costs the lens more than the race would show.
    some = math.ceil(len(raced) / 3)
    for_many = {name: products[:some] for name, products in entrants.items() if name != "split"}
    return [min(times, key=times.__getitem__) for times in (*few, _best_times(for_many, inputs[:some]))]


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
    tiles = (matrix.weight[tile].float() for tile in tiles_of(matrix.weight))
    return all((rows.half() - rows).abs_().max() < FLOAT16_MAX_CHANGE for rows in tiles)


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
