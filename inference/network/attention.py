"""An attention function that exposes its weights, registered with `transformers` for every family."""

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
    """One layer, after rotary embedding. With a cached prefix there are more keys than queries.

    query: [batch, heads, queries, head_dim]; key, value: [batch, key-value heads, keys, head_dim];
    weights: float32 [batch, heads, queries, keys].
    """

    query: Tensor
    key: Tensor
    value: Tensor
    weights: Tensor

    def row(self, row: int, queries: int | None = None) -> "AttentionState":
        """One row, without the batch axis, and without the padding after its first `queries`."""
        keys = None if queries is None else queries + self.key.shape[2] - self.query.shape[2]
        query, key, value = self.query[row, :, :queries], self.key[row, :, :keys], self.value[row, :, :keys]
        return AttentionState(query, key, value, self.weights[row, :, :queries, :keys])


listener: ContextVar[Callable[[AttentionState], None] | None] = ContextVar("listener", default=None)


def keep_scores_in_float64(module: Any) -> None:
    module.heatmap_score_dtype = torch.float64


def score_dtype_of(module: Any) -> torch.dtype:
    return getattr(module, "heatmap_score_dtype", torch.float32)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float,
    softcap: float | None,
    score_dtype: torch.dtype,
    sinks: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Outputs [batch, heads, queries, head_dim] and float32 weights [batch, heads, queries, keys].

    The heads of a group are stacked as extra queries, so their shared keys are never copied.
    `mask` is added to the scores. `sinks` is [heads]: gpt-oss's extra score in each row, which takes
    weight from the keys and has no value.
    """
    batch, heads, queries, _ = query.shape
    grouped = query.reshape(batch, key.shape[1], -1, query.shape[-1])
    scores = (grouped.to(score_dtype) @ key.to(score_dtype).mT).view(batch, heads, queries, -1).mul_(scaling)
    if softcap:
        scores.div_(softcap).tanh_().mul_(softcap)
    if mask is not None:
        scores += mask[..., : key.shape[2]]
    weights = torch.softmax(scores, dim=-1).float()
    if sinks is not None:
        weights *= torch.sigmoid(scores.logsumexp(dim=-1, keepdim=True) - sinks[:, None, None])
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
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    scaling = scaling or query.shape[-1] ** -0.5
    output, weights = attend(
        query, key, value, attention_mask, scaling, softcap, score_dtype_of(module), s_aux
    )
    if (listen := listener.get()) is not None:
        listen(AttentionState(query, key, value, weights))
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _open_attention)
# The family's own masks, sliding windows included, as numbers to add.
AttentionMaskInterface.register(IMPLEMENTATION, eager_mask)
