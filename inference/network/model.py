"""A loaded model, and the interface that the decode loop uses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from inference.errors import InvalidInput, Unsupported
from inference.hub.spec import ModelSpec
from inference.network.architecture import Architecture
from inference.network.edits import TensorEdit
from inference.params.edits import Site

# Called between tokens and between layers. It cancels the work by raising.
CancelCheck = Callable[[], None]


def never_cancel() -> None:
    pass


@dataclass(frozen=True)
class Row:
    """One sequence of a batch: its known ids, how many more may be decoded, and its edits."""

    ids: list[int]
    room: int = 0
    edits: tuple[TensorEdit, ...] = ()


class Decoder(Protocol):
    """Cached decoding of a batch. Every row is prefilled once, before the first step."""

    def prefill(self, row: int) -> Iterator[Tensor]:
        """Float32 logits at each of a row's known ids, in chunks of [positions, vocabulary]."""

    def step(self, next_ids: dict[int, int]) -> Tensor:
        """Feed these rows one token each: float32 [rows, vocabulary]. A row left out is over."""


@dataclass(frozen=True)
class Capabilities:
    """The result of the checks at load."""

    # Why a probe, `attribution` or `ablation` is switched off, by its name.
    unavailable: dict[str, str]
    # Where an edit does what it says.
    sites: frozenset[Site]
    # Whether a replay can take a `Start` and a `CachedPrefix`.
    can_resume: bool


@dataclass(frozen=True)
class LoadedModel:
    spec: ModelSpec
    network: Any
    architecture: Architecture
    device: torch.device
    dtype: torch.dtype
    capabilities: Capabilities
    decoder: Callable[[list[Row], CancelCheck], Decoder]
    # "stock", or "fused" with its kernels: for logs and the benchmark.
    decoder_name: str
    # What its weights take on the device, with any packed copy.
    nbytes: int

    @property
    def unavailable(self) -> dict[str, str]:
        return self.capabilities.unavailable

    def require(self, capability: str) -> None:
        if capability in self.unavailable:
            raise Unsupported(self.unavailable[capability])

    def require_site(self, site: Site) -> None:
        if site not in self.capabilities.sites:
            raise Unsupported(f"This model's {site} cannot be edited: it failed the check for that at load.")

    def require_heads(self, layer: int, field: str) -> None:
        if kind := self.architecture.layers_without_attention.get(layer):
            with_heads = ", ".join(map(str, self.architecture.attention_layers))
            message = f"Layer {layer} is a {kind} layer, which has no heads. These have them: {with_heads}."
            raise InvalidInput.of(field, message)
