"""Decoding with the model's own forward pass and cache. It works for any family, one row at a time."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from inference.network.architecture import Architecture
from inference.network.edits import ablated
from inference.network.model import CancelCheck, Row

# The argument's name depends on the family, and on the version of `transformers`.
CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class StockDecoder:
    def __init__(
        self, network: Any, architecture: Architecture, rows: list[Row], check_cancelled: CancelCheck
    ) -> None:
        self._network = network
        self._architecture = architecture
        self._rows = rows
        self._check_cancelled = check_cancelled
        accepted = inspect.signature(network.forward).parameters
        self._cache_name = next((name for name in CACHE_NAMES if name in accepted), None)
        self._caches: dict[int, Any] = {}
        self._seen: list[list[int]] = [[] for _ in rows]

    def prefill(self, row: int) -> Iterator[Tensor]:
        yield self._forward(row, self._rows[row].ids)

    def step(self, next_ids: dict[int, int]) -> Tensor:
        return torch.cat([self._forward(row, [token_id]) for row, token_id in next_ids.items()])

    def _forward(self, row: int, new_ids: list[int]) -> Tensor:
        """Float32 logits at the new ids. A model that keeps no cache reads its whole text again."""
        cache, seen = self._caches.get(row), self._seen[row]
        first_position = 0 if cache is None else len(seen)
        seen += new_ids
        ids = torch.tensor([seen[first_position:]], device=self._network.device)
        options = {self._cache_name: cache, "use_cache": True} if self._cache_name else {}
        with ExitStack() as hooks:
            hooks.enter_context(ablated(self._architecture, self._rows[row].ablate, first_position))
            for block in self._architecture.blocks:
                hooks.enter_context(
                    block.module.register_forward_pre_hook(lambda *_: self._check_cancelled())
                )
            output = self._network(input_ids=ids, **options)
        self._caches[row] = output.get(self._cache_name)
        logits: Tensor = output.logits[0, -len(new_ids) :]
        return logits.float()
