"""What a model has worked out for a sequence's first ids, from which a later pass can go on."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicLayer


@dataclass(frozen=True, eq=False)
class CachedPrefix:
    """Each layer's keys and values, each [1, key-value heads, ids, head_dim]."""

    layers: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    # What enters the output layer, [ids, hidden]. A decoder keeps it, so that any logits can be had again.
    stream: Tensor | None = None

    def add(self, state: Any) -> None:
        """Keep the next layer's, from the first row of a replay's `LayerState`."""
        assert state.attention is not None, "Only a model with attention in every layer can be resumed."
        self.layers.append((state.attention.key[:1], state.attention.value[:1]))

    def __len__(self) -> int:
        return self.layers[0][0].shape[2]

    @property
    def nbytes(self) -> int:
        """Of all the memory that it keeps alive, since its tensors may be views."""
        tensors = [*(part for layer in self.layers for part in layer), self.stream]
        storages = [tensor.untyped_storage() for tensor in tensors if tensor is not None]
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

    def first(self, count: int) -> "CachedPrefix":
        layers = [(keys[:, :, :count], values[:, :, :count]) for keys, values in self.layers]
        return CachedPrefix(layers, None if self.stream is None else self.stream[:count])

    def for_one_pass(self, rows: int) -> Any:
        """As a cache for `transformers`, for a batch whose rows all begin with it."""
        return Cache(
            [_ReadOnlyLayer(*(part.expand(rows, -1, -1, -1) for part in one)) for one in self.layers]
        )


class _ReadOnlyLayer(DynamicLayer):
    """It keeps nothing of the pass, so only one layer's keys and values are copied at a time."""

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        super().__init__()
        self.lazy_initialization(keys, values)
        self.keys, self.values = keys, values

    def update(self, keys: Tensor, values: Tensor, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
        return torch.cat([self.keys, keys], dim=2), torch.cat([self.values, values], dim=2)
