"""Batched decoding over `Layer`s, with a cache that is allocated once.

Rows are right-aligned in the cache, so that one step writes the same slot in all of them. A row's
position is its slot less its padding.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from inference.decoding.fused.forks import ForkedCache
from inference.decoding.fused.layer import Layer, Pass, Transform
from inference.decoding.fused.wiring import embed, rotary
from inference.decoding.prefill import prefill_logits
from inference.network.architecture import Architecture
from inference.network.edits import PassEdits
from inference.network.model import CancelCheck, ForkStep, Row
from inference.network.prefix import CachedPrefix


class FusedDecoder:
    def __init__(
        self,
        architecture: Architecture,
        layers: list[Layer],
        final_norm: Transform,
        rows: list[Row],
        check_cancelled: CancelCheck,
    ) -> None:
        self._architecture, self._layers, self._final_norm = architecture, layers, final_norm
        self._rows, self._check_cancelled = rows, check_cancelled
        self._end = max(len(row.ids) for row in rows)
        self._padding = [self._end - len(row.ids) for row in rows]
        self._active = list(range(len(rows)))
        self._like = torch.empty(0, device=architecture.device, dtype=architecture.dtype)
        shape = (
            len(rows),
            2 * architecture.num_kv_heads,
            self._end + max(r.room for r in rows),
            architecture.head_dim,
        )
        # Slots that are never reached then take no memory.
        self._caches = [self._like.new_empty(shape) for _ in layers]
        if longest_padding := max(self._padding):
            for cache in self._caches:
                cache[:, :, :longest_padding] = 0
        # What entered the output layer: by row for the known ids, and then by step.
        self._streams: list[list[Tensor]] = [[] for _ in rows]
        self._stepped: list[tuple[list[int], Tensor]] = []

    def prefill(self, row: int, start: int = 0) -> Iterator[Tensor]:
        ids, prefix = self._rows[row].ids, self._rows[row].prefix
        caches = [cache[row : row + 1, :, self._padding[row] :] for cache in self._caches]
        # Samples of one prompt share its pass.
        if (
            row
            and self._rows[row - 1] == self._rows[row]
            and sum(map(len, self._streams[row - 1])) == len(ids)
        ):
            self._streams[row] = list(self._streams[row - 1])
            for cache in self._caches:
                cache[row, :, : self._end] = cache[row - 1, :, : self._end]
        elif prefix and prefix.stream is not None:
            self._streams[row] = [prefix.stream]
            for cache, keys_and_values in zip(caches, prefix.layers, strict=True):
                for place, known in zip(cache.chunk(2, dim=1), keys_and_values, strict=True):
                    place[:, :, : len(prefix)] = known

        def read(first: int, end: int) -> Tensor:
            return self._forward([ids[first:end]], [row], [0], caches, end)

        return prefill_logits(self._streams[row], len(ids), start, read, self._architecture.logits)

    def step(self, next_ids: dict[int, int]) -> Tensor:
        if list(next_ids) != self._active:
            places = [self._active.index(row) for row in next_ids]
            for layer, cache in enumerate(self._caches):
                self._caches[layer] = cache[places]
            self._active = list(next_ids)
        self._end += 1
        padding = [self._padding[row] for row in self._active]
        hidden = self._forward(
            [[i] for i in next_ids.values()], self._active, padding, self._caches, self._end
        )
        self._stepped.append((self._active, hidden))
        return self._architecture.logits(hidden)

    def fork(self, most_rows: int, room: int) -> ForkStep:
        start = self._end
        caches = [
            ForkedCache(cache[:, :, :start], cache.new_empty(most_rows, cache.shape[1], room, cache.shape[3]))
            for cache in self._caches
        ]

        def step(parents: list[int], next_ids: list[int]) -> Tensor:
            for cache in caches:
                cache.follow(parents, self._end - start)
            self._end += 1
            zeros = [0] * len(next_ids)
            hidden = self._forward([[token_id] for token_id in next_ids], zeros, zeros, caches, self._end)
            return self._architecture.logits(hidden)

        return step

    def prefix_of(self, row: int) -> CachedPrefix:
        stepped = [hidden[rows.index(row), None] for rows, hidden in self._stepped]
        stream, place = torch.cat(self._streams[row] + stepped), self._active.index(row)
        slots = slice(self._padding[row], self._padding[row] + len(stream))
        layers = []
        for cache in self._caches:
            own = cache[place : place + 1, :, slots]
            # A view would keep the other rows' memory too.
            keys, values = (own if len(cache) == 1 else own.clone()).chunk(2, dim=1)
            layers.append((keys, values))
        return CachedPrefix(layers, stream)

    def _forward(
        self,
        ids: list[list[int]],
        rows: list[int],
        padding: list[int],
        caches: Sequence[Tensor | ForkedCache],
        end: int,
    ) -> Tensor:
        """Read `ids` [batch][tokens] into the slots before `end`: normed [batch × tokens, hidden]."""
        device, tokens = self._like.device, len(ids[0])
        starts = [end - tokens - pad for pad in padding]
        positions = torch.tensor([range(start, start + tokens) for start in starts], device=device)
        hidden = embed(self._architecture, torch.tensor(ids, device=device), positions)
        kinds, windows = {x.wiring.rotary_kind for x in self._layers}, {x.wiring.window for x in self._layers}
        shared = Pass(
            batch=len(rows),
            tokens=tokens,
            end=end,
            rotations={kind: self._rotation(hidden, positions, kind) for kind in kinds},
            masks={window: self._mask(padding, tokens, end, window) for window in windows},
            edits=PassEdits([self._rows[row].edits for row in rows], starts, self._architecture.num_heads),
        )
        hidden = hidden.flatten(0, 1)
        for layer, cache in zip(self._layers, caches, strict=True):
            self._check_cancelled()
            hidden = layer(hidden, cache, shared)
        return self._final_norm(hidden)

    def _rotation(self, hidden: Tensor, positions: Tensor, kind: str | None) -> tuple[Tensor, Tensor] | None:
        if (tables := rotary(self._architecture, hidden, positions, kind)) is None:
            return None
        cos, sin = tables
        # With the sign in the sines, rotating is a roll by half the width and one multiply-add.
        first, second = sin.chunk(2, dim=-1)
        return cos[:, None], torch.cat([-first, second], dim=-1)[:, None]

    def _mask(self, padding: list[int], tokens: int, end: int, window: int | None) -> Tensor | None:
        if tokens == 1 and not any(padding) and (window is None or end <= window):
            return None
        keys = torch.arange(end, device=self._like.device)
        distance = keys[end - tokens :, None] - keys
        is_padding = keys < torch.tensor(padding, device=keys.device)[:, None, None, None]
        hidden = (distance < 0) | (distance >= (window or end)) | is_padding
        return self._like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
