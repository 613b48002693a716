"""Decoding with the model's own forward pass and cache. It works for any family, one row at a time."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from inference.decoding.prefill import prefill_logits
from inference.network.architecture import Architecture
from inference.network.edits import PassEdits
from inference.network.model import CancelCheck, Capabilities, ForkStep, Row
from inference.network.prefix import CachedPrefix
from inference.network.sites import hooked


class StockDecoder:
    def __init__(
        self,
        network: Any,
        architecture: Architecture,
        capabilities: Capabilities,
        rows: list[Row],
        check_cancelled: CancelCheck,
    ) -> None:
        self._architecture, self._rows, self._check_cancelled = architecture, rows, check_cancelled
        self._can_resume = capabilities.can_reuse_prefix
        # Where the logits follow from the last layer's stream, they are worked out a few rows at a time.
        self._gives_stream = "logit_lens" not in capabilities.unavailable
        self._module = architecture.decoder if self._gives_stream else network
        self._caches: dict[int, Any] = {}
        self._seen: list[list[int]] = [[] for _ in rows]
        self._streams: list[list[Tensor]] = [[] for _ in rows]

    def prefill(self, row: int, start: int = 0) -> Iterator[Tensor]:
        ids, prefix = self._rows[row].ids, self._rows[row].prefix
        if self._can_resume:
            # With no configuration, it keeps the keys that have left a sliding window too.
            self._caches[row] = DynamicCache(prefix.layers if prefix else None)
        if prefix and prefix.stream is not None:
            self._seen[row], self._streams[row] = ids[: len(prefix)], [prefix.stream]

        def read(first: int, end: int) -> Tensor:
            return self._forward(row, ids[first:end])

        return prefill_logits(
            self._streams[row], len(ids), start, read, self._logits, whole=not self._can_resume
        )

    def step(self, next_ids: dict[int, int]) -> Tensor:
        self._caches = {row: self._caches[row] for row in next_ids}
        outputs = [self._forward(row, [token_id]) for row, token_id in next_ids.items()]
        if self._can_resume:
            for row, output in zip(next_ids, outputs, strict=True):
                self._streams[row].append(output)
        return self._logits(torch.cat(outputs))

    def fork(self, most_rows: int, room: int) -> ForkStep:
        self._rows = self._rows * most_rows

        def step(parents: list[int], next_ids: list[int]) -> Tensor:
            # A row's last child takes its cache, and the others take copies.
            heirs = {parent: row for row, parent in enumerate(parents)}
            self._caches = {
                row: self._caches[parent] if heirs[parent] == row else deepcopy(self._caches[parent])
                for row, parent in enumerate(parents)
            }
            self._seen = [list(self._seen[parent]) for parent in parents]
            return self._logits(torch.cat([self._forward(row, [i]) for row, i in enumerate(next_ids)]))

        return step

    def prefix_of(self, row: int) -> CachedPrefix:
        layers = [(layer.keys, layer.values) for layer in self._caches[row].layers]
        return CachedPrefix(layers, torch.cat(self._streams[row]))

    def _logits(self, output: Tensor) -> Tensor:
        return self._architecture.logits(output) if self._gives_stream else output.float()

    def _forward(self, row: int, new_ids: list[int]) -> Tensor:
        """The stream, or else the logits, at the new ids. A model with no cache reads all its text again."""
        architecture, cache, seen = self._architecture, self._caches.get(row), self._seen[row]
        first_position = 0 if cache is None else len(seen)
        seen += new_ids
        ids = torch.tensor([seen[first_position:]], device=architecture.device)
        argument = architecture.cache_argument
        options = {argument: cache, "use_cache": True} if argument else {}
        edits = PassEdits([self._rows[row].edits], [first_position], architecture.num_heads)
        with hooked(architecture, edits, self._observe):
            output = self._module(input_ids=ids, **options)
        self._caches[row] = output.get(argument)
        values: Tensor = output.last_hidden_state if self._gives_stream else output.logits
        return values[0, -len(new_ids) :]

    def _observe(self, layer: int, name: str, values: Tensor) -> None:
        if name == "resid_pre":
            self._check_cancelled()
