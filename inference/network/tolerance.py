"""How close two computations of the same numbers must be for a check at load to pass."""

import torch
from torch import Tensor


def agree(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Equal but for the rounding of `dtype`, relative to the largest value."""
    if found.shape != expected.shape:
        return False
    tolerance = 1e-4 if dtype == torch.float32 else 8 * torch.finfo(dtype).eps
    return bool((found.float() - expected.float()).abs().max() <= tolerance * expected.abs().max())
