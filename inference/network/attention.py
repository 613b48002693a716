"""An attention function that exposes its weights, registered with `transformers` for every family.

A long text's queries go in blocks, so that memory grows with its length and not with the square.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

# The second is for a family whose own code reads the mask, and so needs all of it at once.
IMPLEMENTATIONS = ("heatmap", "heatmap_whole_mask")
QUERY_BLOCK = 256

# Gives what is added to the scores of the queries from `start` to `end`: [batch, 1, queries, keys].
MaskRows = Callable[[int, int], Tensor]


class AttentionInputs(NamedTuple):
    """Shaped as in `AttentionState`."""

    query: Tensor
    key: Tensor
    value: Tensor


@dataclass(frozen=True)
class AttentionState:
    """One layer, after rotary embedding. With a cached prefix there are more keys than queries.

    query: [batch, heads, queries, head_dim]; key, value: [batch, key-value heads, keys, head_dim].
    `weights(start, end)` is float32 [batch, heads, those queries, the keys up to the last of them].
    """

    query: Tensor
    key: Tensor
    value: Tensor
    weights: Callable[[int, int], Tensor]

    def row(self, row: int) -> "AttentionState":
        """One row, without the batch axis."""
        tensors = self.query[row], self.key[row], self.value[row]
        return AttentionState(*tensors, lambda start, end: self.weights(start, end)[row])

    def since(self, first: int) -> "AttentionState":
        """Without the first queries. All keys stay."""
        query = self.query[..., first:, :]
        return AttentionState(query, self.key, self.value, lambda a, b: self.weights(first + a, first + b))


def query_blocks(start: int, end: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + QUERY_BLOCK, end)) for first in range(start, end, QUERY_BLOCK))


listener: ContextVar[Callable[[AttentionState], None] | None] = ContextVar("listener", default=None)
# Gives the inputs that a layer attends with, in place of its own.
rewiring: ContextVar[Callable[[AttentionInputs], AttentionInputs] | None] = ContextVar(
    "rewiring", default=None
)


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
        # The last product is not in place, since a gradient needs what tanh gave.
        scores = scores.div_(softcap).tanh_() * softcap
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
    attention_mask: Tensor | MaskRows | None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    if (rewire := rewiring.get()) is not None:
        query, key, value = rewire(AttentionInputs(query, key, value))
    scaling = scaling or query.shape[-1] ** -0.5
    queries, score_dtype = query.shape[2], score_dtype_of(module)
    earlier_keys = key.shape[2] - queries

    def inputs(start: int, end: int) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        seen = slice(earlier_keys + end)
        mask = attention_mask
        if mask is not None:
            mask = (mask[:, :, start:end] if isinstance(mask, Tensor) else mask(start, end))[..., seen]
        return query[:, :, start:end], key[:, :, seen], value[:, :, seen], mask

    def attend_to(start: int, end: int) -> tuple[Tensor, Tensor]:
        return attend(*inputs(start, end), scaling, softcap, score_dtype, s_aux)

    def output_of(start: int, end: int) -> Tensor:
        if softcap or s_aux is not None or score_dtype == torch.float64:
            return attend_to(start, end)[0]
        return functional.scaled_dot_product_attention(*inputs(start, end), scale=scaling, enable_gqa=True)

    whole = None
    if queries <= QUERY_BLOCK:
        output, whole = attend_to(0, queries)
    else:
        output = torch.cat([output_of(*block) for block in query_blocks(0, queries)], dim=2)

    def weights(start: int, end: int) -> Tensor:
        return attend_to(start, end)[1] if whole is None else whole[:, :, start:end, : earlier_keys + end]

    if (listen := listener.get()) is not None:
        listen(AttentionState(query, key, value, weights))
    return output.transpose(1, 2).contiguous(), None


def _mask_rows(q_length: int, q_offset: int = 0, **options: Any) -> MaskRows:
    """The family's own mask, sliding windows included. A short text's is made once for all layers."""
    return lru_cache(1)(
        lambda start, end: eager_mask(q_length=end - start, q_offset=q_offset + start, **options)
    )


for _name, _mask in zip(IMPLEMENTATIONS, (_mask_rows, eager_mask), strict=True):
    AttentionInterface.register(_name, _open_attention)
    AttentionMaskInterface.register(_name, _mask)
