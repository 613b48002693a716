"""Attention with its weights in the open, registered with `transformers` for every family alike."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

IMPLEMENTATION = "heatmap"


@dataclass(frozen=True)
class AttentionState:
    """One layer of one sequence, after rotary embedding.

    query: [heads, tokens, head_dim]; key, value: [key-value heads, tokens, head_dim];
    weights: float32 [heads, tokens, tokens].
    """

    query: Tensor
    key: Tensor
    value: Tensor
    weights: Tensor


listener: ContextVar[Callable[[AttentionState], None] | None] = ContextVar("listener", default=None)


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, softcap: float | None
) -> tuple[Tensor, Tensor]:
    """Outputs [batch, heads, queries, head_dim] and float32 weights [batch, heads, queries, keys].

    The heads of a group are stacked as extra queries, so their shared keys are never copied.
    `mask` is added to the scores.
    """
    batch, heads, queries, _ = query.shape
    grouped = query.reshape(batch, key.shape[1], -1, query.shape[-1])
    scores = (grouped.float() @ key.float().mT).view(batch, heads, queries, -1).mul_(scaling)
    if softcap:
        scores.div_(softcap).tanh_().mul_(softcap)
    if mask is not None:
        scores += mask[..., : key.shape[2]]
    weights = torch.softmax(scores, dim=-1)
    output = weights.to(value.dtype).view(batch, key.shape[1], -1, key.shape[2]) @ value
    return output.view(batch, heads, queries, -1), weights


def _open_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    output, weights = attend(query, key, value, attention_mask, scaling or query.shape[-1] ** -0.5, softcap)
    if (listen := listener.get()) is not None:
        listen(AttentionState(query[0], key[0], value[0], weights[0]))
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _open_attention)
# The family's own masks, sliding windows included, as numbers to add.
AttentionMaskInterface.register(IMPLEMENTATION, eager_mask)
