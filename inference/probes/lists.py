"""A probe's tensors as the lists that are stored."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from inference.errors import InferenceFailed
from inference.format.rounding import rounded


def as_lists(values: Tensor) -> Any:
    values = values.cpu()
    if not values.is_floating_point():
        return values.tolist()
    if not values.isfinite().all():
        raise InferenceFailed("The model's internals hold numbers that are not finite. Run it in float32.")
    return rounded(values.numpy())


def stacked(per_layer: Sequence[Any], dim: int) -> dict[str, Tensor]:
    """Named tuples of tensors, one for each layer, as one tensor for each name."""
    columns = zip(*per_layer, strict=True)
    return {
        name: torch.stack(column, dim) for name, column in zip(per_layer[0]._fields, columns, strict=True)
    }
