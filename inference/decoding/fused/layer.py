"""One transformer block in as few operations as its wiring allows.

Decoding one token is bound by reading the weights, and every Python call between two products leaves
the memory idle. So this makes one product of Q, K and V, and one of gate and up, and calls no modules.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from inference.decoding.fused.forks import ForkedCache
from inference.decoding.fused.projection import Projection
from inference.decoding.fused.wiring import Wiring
from inference.network.architecture import Architecture
from inference.network.attention import attend
from inference.network.edits import PassEdits
from inference.network.norms import Norm

Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Pass:
    """What the layers of one forward pass share. It covers `tokens` cache slots, up to `end`."""

    batch: int
    tokens: int
    end: int
    # Cosines and signed sines by kind, each [batch, 1, tokens, rotated width].
    rotations: dict[str | None, tuple[Tensor, Tensor] | None]
    # To add to the scores, by window: [batch or 1, 1, tokens, end], or None if every key is visible.
    masks: dict[int | None, Tensor | None]
    edits: PassEdits


class Layer:
    def __init__(self, index: int, wiring: Wiring, architecture: Architecture) -> None:
        self.wiring = wiring
        self._index = index
        self._heads, self._kv_heads = architecture.num_heads, architecture.num_kv_heads
        self._head_dim = architecture.head_dim
        self._residual_scale = architecture.residual_scale
        linears = (wiring.qkv, [wiring.attention_output], wiring.mlp_in, [wiring.mlp_out])
        self.projections = [Projection(group) for group in linears]
        self._attention_norm, self._mlp_norm = normalizer(wiring.attention_norm), normalizer(wiring.mlp_norm)
        self._after_attention = normalizer(wiring.after_attention_norm)
        self._after_mlp = normalizer(wiring.after_mlp_norm)
        self._q_norm, self._k_norm = normalizer(wiring.q_norm), normalizer(wiring.k_norm)

    def __call__(self, x: Tensor, cache: Tensor | ForkedCache, shared: Pass) -> Tensor:
        """x: [batch × tokens, hidden]; cache: [batch, keys' heads then values' heads, slots, head_dim]."""
        wiring, rows = self.wiring, shared.batch * shared.tokens
        qkv, attention_output, mlp_in, mlp_out = [
            projection.for_rows(rows) for projection in self.projections
        ]
        edit, index, scale = shared.edits.apply, self._index, self._residual_scale
        x = edit("resid_pre", index, x)
        heads = edit("head", index, self._attend(qkv(self._attention_norm(x)), cache, shared))
        attn_out = edit("attn_out", index, self._after_attention(attention_output(heads)), scale)
        attended = torch.add(x, attn_out, alpha=scale)
        inner = mlp_in(self._mlp_norm(x if wiring.parallel else attended))
        if wiring.gated:
            gate, up = inner.chunk(2, 1)
            neurons = wiring.activation(gate).mul_(up)
        else:
            neurons = wiring.activation(inner)
        written = mlp_out(edit("neuron", index, neurons))
        written = edit("mlp_out", index, self._after_mlp(written), scale)
        return edit("resid_post", index, attended.add_(written, alpha=scale))

    def _attend(self, qkv: Tensor, cache: Tensor | ForkedCache, shared: Pass) -> Tensor:
        """[rows, Q, K and V] -> the heads' outputs side by side, [rows, heads × head_dim]."""
        wiring, heads, kv_heads, head_dim = self.wiring, self._heads, self._kv_heads, self._head_dim
        batch, tokens, end = shared.batch, shared.tokens, shared.end
        if wiring.qkv_by_head:
            qkv = qkv.view(-1, heads, 3, head_dim).transpose(1, 2).flatten(1)
        if wiring.q_norm is not None:
            self._normalize_q_and_k(qkv, len(wiring.q_norm.gain) == head_dim)
        qkv = qkv.view(batch, tokens, -1, head_dim).transpose(1, 2)
        if wiring.rotates and (rotation := shared.rotations[wiring.rotary_kind]):
            cos, signed_sin = rotation
            turned = qkv[:, : heads + kv_heads, :, : cos.shape[-1]]
            swapped = turned.roll(cos.shape[-1] // 2, -1)
            turned.mul_(cos).addcmul_(swapped, signed_sin)
        query, new = qkv.split_with_sizes((heads, 2 * kv_heads), 1)
        mask = shared.masks[wiring.window]
        if isinstance(cache, ForkedCache):
            return cache.attend(query, new, end, mask, wiring)
        cache.narrow(2, end - tokens, tokens).copy_(new)
        key, value = cache.narrow(2, 0, end).chunk(2, 1)
        if wiring.softcap or wiring.score_dtype == torch.float64:
            output, _ = attend(query, key, value, mask, wiring.scaling, wiring.softcap, wiring.score_dtype)
        elif tokens == 1:
            # A group's heads pass as several queries, so that their keys are read once.
            grouped = query.view(batch, kv_heads, -1, head_dim)
            output = functional.scaled_dot_product_attention(grouped, key, value, mask, scale=wiring.scaling)
            return output.reshape(batch, -1)
        else:
            output = functional.scaled_dot_product_attention(
                query, key, value, mask, scale=wiring.scaling, enable_gqa=True
            )
        return output.transpose(1, 2).reshape(batch * tokens, -1).contiguous()

    def _normalize_q_and_k(self, qkv: Tensor, by_head: bool) -> None:
        query, key, _ = qkv.split(
            [count * self._head_dim for count in (self._heads, *[self._kv_heads] * 2)], 1
        )
        for values, normalize in ((query, self._q_norm), (key, self._k_norm)):
            vectors = values.unflatten(1, (-1, self._head_dim)) if by_head else values
            vectors.copy_(normalize(vectors))


def normalizer(norm: Norm | None) -> Transform:
    if norm is None:
        return lambda x: x
    if norm.centres or not norm.gain.is_cpu or norm.gain.dtype != torch.float32:
        return norm
    # On a CPU, torch's RMS norm is eight operations. The same formula needs four.
    root_width = len(norm.gain) ** 0.5
    gain, floor = norm.gain * root_width, torch.tensor(norm.eps**0.5 * root_width)
    return lambda x: x.mul(gain).div_(torch.linalg.vector_norm(x, 2, -1, True).hypot_(floor))
