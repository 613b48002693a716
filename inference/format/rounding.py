"""Arrays as the plain lists that are stored."""

from typing import Any

import numpy as np

# What float32 holds. More digits would be noise, and would double the size of every stored part.
SIGNIFICANT_DIGITS = 7


def rounded(values: Any) -> Any:
    """Nested lists of floats, from an array or a CPU tensor."""
    exact = np.asarray(values, dtype=np.float64)
    magnitude = np.floor(np.log10(np.maximum(np.abs(exact), 1e-290)))
    scale = 10.0 ** (SIGNIFICANT_DIGITS - 1 - magnitude)
    return (np.rint(exact * scale) / scale).tolist()


def rounded_number(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
