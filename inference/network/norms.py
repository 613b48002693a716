"""Norm modules as their formula, for attribution and the fused decoder."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from torch import Tensor

from inference.network.tolerance import agree


@dataclass(frozen=True)
class Norm:
    """gain × x ÷ rms(x) + bias, with x centred first if `centres`. Gain and bias are [width]."""

    gain: Tensor
    bias: Tensor | None
    eps: float
    centres: bool

    @classmethod
    def of(cls, module: Any) -> "Norm | None":
        """The formula that gives the module's own output, or None if it is no norm of this kind."""
        weight, bias = getattr(module, "weight", None), getattr(module, "bias", None)
        if weight is None or weight.dim() != 1:
            return None
        eps = getattr(module, "eps", None) or getattr(module, "variance_epsilon", 0.0)
        x = torch.linspace(0, 2, len(weight))[None].to(weight)
        expected = module(x)
        # Gemma's norms, among others, multiply by 1 + weight.
        for gain, centres in product((weight.data, weight.data + 1), (False, True)):
            norm = cls(gain, None if bias is None else bias.data, eps, centres)
            if agree(norm(x), expected, weight.dtype):
                return norm
        return None

    def __call__(self, x: Tensor) -> Tensor:
        if self.centres:
            return torch.layer_norm(x, self.gain.shape, self.gain, self.bias, self.eps)
        return torch.rms_norm(x, self.gain.shape, self.gain, self.eps)
