"""A loaded model, and what the decode loop asks of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from inference.hub.spec import ModelSpec
from inference.network.architecture import Architecture
from inference.params import Ablation

# Called between tokens and between layers. It stops the work by raising.
CancelCheck = Callable[[], None]


def never_cancel() -> None:
    """The check_cancelled of a caller who never interrupts."""


@dataclass(frozen=True)
class Row:
    """One sequence of a batch: the ids known at its start, and how many may follow."""

    ids: list[int]
    room: int
    ablate: tuple[Ablation, ...] = ()


class Decoder(Protocol):
    """Cached decoding of a batch. Every row is prefilled once, before the first step."""

    def prefill(self, row: int) -> Iterator[Tensor]:
        """Float32 logits at each of a row's known ids, in chunks of [positions, vocabulary]."""

    def step(self, next_ids: dict[int, int]) -> Tensor:
        """Feed these rows one token each: float32 [rows, vocabulary]. A row left out is over."""


@dataclass(frozen=True)
class LoadedModel:
    spec: ModelSpec
    network: Any
    architecture: Architecture
    device: torch.device
    dtype: torch.dtype
    # Why a probe, `attribution` or `ablation` is switched off, by its name.
    unavailable: dict[str, str]
    decoder: Callable[[list[Row], CancelCheck], Decoder]
    # How it runs, in a few words: for logs and the benchmark.
    tuning: str
