"""Keys and values for many continuations of one text. The text's own are held, and read, only once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from inference.decoding.fused.wiring import Wiring


@dataclass(frozen=True)
class ForkedCache:
    """One layer's. Both are [rows, keys' heads then values' heads, slots, head_dim]; `shared` has one row."""

    shared: Tensor
    own: Tensor

    def follow(self, parents: list[int], used: int) -> None:
        """Give each row the first `used` slots of its parent."""
        if moved := [row for row, parent in enumerate(parents) if row != parent]:
            self.own[moved, :, :used] = self.own[[parents[row] for row in moved], :, :used]

    def attend(self, query: Tensor, new: Tensor, end: int, mask: Tensor | None, wiring: Wiring) -> Tensor:
        """Store one token of each row at position `end - 1`, and attend from it: [rows, heads × head_dim].

        query: [rows, heads, 1, head_dim]; new: its keys and values; mask: [rows, 1, 1, end].
        """
        rows, shared_length, head_dim = len(query), self.shared.shape[2], query.shape[-1]
        own = self.own[:rows, :, : end - shared_length]
        own[:, :, -1:] = new
        (shared_key, shared_value), (key, value) = self.shared[0].chunk(2), own.chunk(2, dim=1)
        kv_heads, dtype = len(shared_key), torch.promote_types(wiring.score_dtype, torch.float32)

        def times_shared(by_row: Tensor, shared: Tensor) -> Tensor:
            """All rows as one product: [rows, kv_heads, group, n] × [kv_heads, n, m]."""
            return (by_row.transpose(0, 1).flatten(1, 2) @ shared).unflatten(1, (rows, -1)).transpose(0, 1)

        grouped = query.reshape(rows, kv_heads, -1, head_dim).to(dtype)
        scores = torch.cat([times_shared(grouped, shared_key.to(dtype).mT), grouped @ key.to(dtype).mT], -1)
        scores *= wiring.scaling
        if wiring.softcap:
            scores.div_(wiring.softcap).tanh_().mul_(wiring.softcap)
        if mask is not None:
            scores += mask
        weights = scores.softmax(dim=-1).to(value.dtype)
        output = weights[..., shared_length:] @ value
        return output.add_(times_shared(weights[..., :shared_length], shared_value)).reshape(rows, -1)
