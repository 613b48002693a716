"""Decoding with the model's own forward pass and cache. It works for any family, one row at a time."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from inference.network.architecture import Architecture
from inference.network.edits import PassEdits
from inference.network.model import CancelCheck, Row
from inference.network.sites import hooked


class StockDecoder:
    def __init__(
        self, network: Any, architecture: Architecture, rows: list[Row], check_cancelled: CancelCheck
    ) -> None:
        self._network = network
        self._architecture = architecture
        self._rows = rows
        self._check_cancelled = check_cancelled
        self._caches: dict[int, Any] = {}
        self._seen: list[list[int]] = [[] for _ in rows]

    def prefill(self, row: int) -> Iterator[Tensor]:
        yield self._forward(row, self._rows[row].ids)

    def step(self, next_ids: dict[int, int]) -> Tensor:
        self._caches = {row: self._caches[row] for row in next_ids}
        return torch.cat([self._forward(row, [token_id]) for row, token_id in next_ids.items()])

    def _forward(self, row: int, new_ids: list[int]) -> Tensor:
        """Float32 logits at the new ids. A model that keeps no cache reads its whole text again."""
        architecture, cache, seen = self._architecture, self._caches.get(row), self._seen[row]
        first_position = 0 if cache is None else len(seen)
        seen += new_ids
        ids = torch.tensor([seen[first_position:]], device=architecture.device)
        argument = architecture.cache_argument
        options = {argument: cache, "use_cache": True} if argument else {}
        edits = PassEdits([self._rows[row].edits], [first_position], architecture.num_heads)
        with hooked(architecture, edits, self._observe):
            output = self._network(input_ids=ids, **options)
        self._caches[row] = output.get(argument)
        logits: Tensor = output.logits[0, -len(new_ids) :]
        return logits.float()

    def _observe(self, layer: int, name: str, values: Tensor) -> None:
        if name == "resid_pre":
            self._check_cancelled()
