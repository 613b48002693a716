"""A loaded model, and the interface that the decode loop uses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from inference.errors import InvalidInput, Unsupported
from inference.hub.spec import ModelSpec
from inference.network.architecture import Architecture
from inference.network.edits import TensorEdit
from inference.network.prefix import CachedPrefix
from inference.network.prefix_cache import Opening, PrefixCache
from inference.params.edits import Site
from inference.requests import CacheScope

# Called between tokens and between layers. It cancels the work by raising.
CancelCheck = Callable[[], None]
# Makes new rows, each of an earlier row and one more token: (parents, token ids) -> [rows, vocabulary].
ForkStep = Callable[[list[int], list[int]], Tensor]


def never_cancel() -> None:
    pass


@dataclass(frozen=True)
class Row:
    """One sequence of a batch: its known ids, how many more may be decoded, and its edits."""

    ids: list[int]
    room: int = 0
    edits: tuple[TensorEdit, ...] = ()
    # For a decoder: what an earlier one read of the first ids.
    prefix: CachedPrefix | None = field(default=None, compare=False)

    @property
    def unedited(self) -> int | None:
        """How many of the first positions no edit touches. None for all of them."""
        firsts = [min(e.positions) if e.positions else e.from_position for e in self.edits]
        return min(firsts, default=None)


class Decoder(Protocol):
    """Cached decoding of a batch. Every row is prefilled once, before the first step."""

    def prefill(self, row: int, start: int = 0) -> Iterator[Tensor]:
        """Float32 logits at a row's known ids from `start` on, in chunks of [positions, vocabulary]."""

    def step(self, next_ids: dict[int, int]) -> Tensor:
        """Feed these rows one token each: float32 [rows, vocabulary]. A row left out is over."""

    def fork(self, most_rows: int, room: int) -> ForkStep:
        """In place of `step`, go on from a decoder's only row in many ways, each for up to `room` tokens."""

    def prefix_of(self, row: int) -> CachedPrefix:
        """All that was read of a row that is not over yet, if the model `can_reuse_prefix`."""


@dataclass(frozen=True)
class Capabilities:
    """The result of the checks at load."""

    # Why a probe, `attribution` or `ablation` is switched off, by its name.
    unavailable: dict[str, str]
    # Where an edit does what it says.
    sites: frozenset[Site]
    # Whether a replay can take a `Start` and a `CachedPrefix`.
    can_resume: bool

    @property
    def can_reuse_prefix(self) -> bool:
        """Whether a decoder can go on from another's keys and values, and give its logits again."""
        return self.can_resume and "logit_lens" not in self.unavailable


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
    # Shared by the models of one pool.
    prefixes: PrefixCache = field(default_factory=PrefixCache)

    @property
    def unavailable(self) -> dict[str, str]:
        return self.capabilities.unavailable

    def cached_opening(self, scope: CacheScope, row: Row) -> Opening | None:
        return self.prefixes.find(self.spec.ref, scope, row.ids[: row.unedited])

    def may_keep(self, scope: CacheScope, row: Row) -> bool:
        return self.capabilities.can_reuse_prefix and self.prefixes.wants(scope, len(row.ids[: row.unedited]))

    def keep_opening(self, scope: CacheScope, row: Row, read: Opening) -> None:
        """Keep what was read of the row, up to its first edit."""
        self.prefixes.keep(self.spec.ref, scope, read.first(len(row.ids[: row.unedited][: len(read.prefix)])))

    def cache_bytes(self, rows: list[Row]) -> int:
        """What the keys and values of this batch can come to."""
        slots = max(len(row.ids) for row in rows) + max(row.room for row in rows)
        return len(rows) * slots * self.architecture.cache_bytes_per_token

    def has_room_for(self, tokens: int) -> bool:
        """Whether so many tokens' keys and values fit beside those of the work that is running or paused."""
        return self.prefixes.fits(tokens * self.architecture.cache_bytes_per_token)

    def require(self, capability: str) -> None:
        if capability in self.unavailable:
            raise Unsupported(self.unavailable[capability])

    def require_site(self, site: Site) -> None:
        if site == "neuron":
            self.require("neurons")
        if site not in self.capabilities.sites:
            raise Unsupported(f"This model's {site} cannot be edited: it failed the check for that at load.")

    def require_neuron(self, layer: int, index: int, field: str) -> None:
        """In some families, only the loaded model tells how wide each layer's MLP is."""
        if index >= (count := self.architecture.blocks[layer].num_neurons):
            valid = f"between 0 and {count - 1}, as layer {layer} has {count:,} neurons"
            raise InvalidInput.of(field, f"A neuron's index must be {valid}; found {index}.")

    def require_heads(self, layer: int, field: str) -> None:
        if kind := self.architecture.layers_without_attention.get(layer):
            with_heads = ", ".join(map(str, self.architecture.attention_layers))
            message = f"Layer {layer} is a {kind} layer, which has no heads. These have them: {with_heads}."
            raise InvalidInput.of(field, message)
