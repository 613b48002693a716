"""Ways to multiply by a weight matrix on a CPU, and the race that picks among them.

Which is quickest depends on the processor and on the number of rows, and the oneDNN operators are
private to torch. So each is timed at load, and one that fails or disagrees with stock is left out.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

logger = logging.getLogger(__name__)

# [rows, in] -> [rows, out]
Product = Callable[[Tensor], Tensor]

# The row counts that are raced: one sequence, a small batch, a batch, and a prompt or replay.
RACED_ROWS = (1, 2, 8, 64)
RACE_ROUNDS = 3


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


def packed(matrix: Matrix) -> Product:
    """oneDNN, on a copy of the weights in its own layout."""
    weight, bias = matrix.unpadded
    blocked = torch.ops.mkldnn._reorder_linear_weight(weight)
    linear = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: linear(x, blocked, bias, "none", [], "")


KERNELS: dict[str, Callable[[Matrix], Product]] = {"stock": stock, "split": split, "packed": packed}


def race(matrices: list[Matrix]) -> list[str]:
    """The quickest sound kernel for each of `RACED_ROWS`, over matrices too many to stay in the cache."""
    generator = torch.Generator().manual_seed(0)
    inputs = [
        torch.randn(max(RACED_ROWS), matrix.weight.shape[1], generator=generator) for matrix in matrices
    ]
    entrants = {name: products for name in KERNELS if (products := _entrant(name, matrices, inputs[0]))}
    winners = []
    for rows in RACED_ROWS:
        best = dict.fromkeys(entrants, float("inf"))
        for _ in range(RACE_ROUNDS):
            for name, products in entrants.items():
                started = time.perf_counter()
                for product, x in zip(products, inputs, strict=True):
                    product(x[:rows])
                best[name] = min(best[name], time.perf_counter() - started)
        winners.append(min(best, key=best.__getitem__))
    return winners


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
