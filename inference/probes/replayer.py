"""What an on-demand probe is given: a question's sequence under its model, ready to be replayed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from torch import Tensor

from inference.network.edit_values import tensor_edits
from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, Decoder, LoadedModel, Row
from inference.network.prefix import CachedPrefix
from inference.network.prefix_cache import FEWEST_TOKENS, Opening
from inference.network.replay import LayerState, replay
from inference.questions import Sequence
from inference.requests import NO_CACHE, CacheScope, SweepProgress

T = TypeVar("T")


@dataclass(frozen=True)
class Replayer:
    sequence: Sequence
    # Loads a sequence's model and checks the sequence against it. No model is held here, since two that
    # are compared may not fit in memory together.
    load: Callable[[Sequence], LoadedModel]
    check_cancelled: CancelCheck
    progress: SweepProgress
    scope: CacheScope = NO_CACHE
    # The sequence's edits, if the caller has run their texts already.
    known_edits: tuple[TensorEdit, ...] | None = None

    @property
    def model(self) -> LoadedModel:
        return self.load(self.sequence)

    def of(self, other: Sequence) -> "Replayer":
        """Whoever may use this sequence's cached prompt may not be allowed the other's."""
        return replace(self, sequence=other, scope=NO_CACHE, known_edits=None)

    def edits(self) -> tuple[TensorEdit, ...]:
        if self.known_edits is not None:
            return self.known_edits
        return tensor_edits(self.model, self.sequence.ablate, self.sequence.edits, self.check_cancelled)

    def labels(self) -> list[str]:
        return [piece.token for piece in self.model.spec.encoder.vocabulary.pieces(self.sequence.ids)]

    def collect(
        self,
        take: Callable[[LayerState], T],
        layers: Collection[int] = (),
        up_to: int | None = None,
        start: int = 0,
    ) -> list[T]:
        """`take` of each layer (all by default), for the positions from `start` up to and including `up_to`.

        A state's tensors are [those positions, width]. Its attention has the earlier keys too.
        """
        architecture, taken = self.model.architecture, []
        row = Row(self.sequence.ids[: None if up_to is None else up_to + 1], edits=self.edits())
        prefix = self.prefix(replace(row, ids=row.ids[:start]))
        replay(
            architecture,
            [row],
            layers or range(len(architecture.blocks)),
            lambda state: taken.append(take(state.row(0).since(0 if prefix else start))),
            self.check_cancelled,
            prefix=prefix,
        )
        return taken

    def logits(self, ids: list[int], start: int = 0) -> Iterator[Tensor]:
        """The decoder's logits at these first ids of the sequence, from `start` on, in chunks."""
        with self._decoder(Row(ids, edits=self.edits())) as decoder:
            yield from decoder.prefill(0, start)

    def prefix(self, row: Row) -> CachedPrefix | None:
        """The keys and values of a long opening, from the cache or else read in pieces."""
        if len(row.ids) < FEWEST_TOKENS or not self.model.capabilities.can_reuse_prefix:
            return None
        if (opening := self.model.cached_opening(self.scope, row)) and opening.ids == row.ids:
            return opening.prefix
        with self._decoder(row) as decoder:
            list(decoder.prefill(0, start=len(row.ids)))
            return decoder.prefix_of(0)

    @contextmanager
    def _decoder(self, row: Row) -> Iterator[Decoder]:
        """A decoder of one row, which goes on from the cache and then adds to it."""
        model = self.model
        with model.prefixes.reserve(model.cache_bytes([row])):
            opening = model.cached_opening(self.scope, row)
            resumed = replace(row, prefix=opening.prefix if opening else None)
            decoder = model.decoder([resumed], self.check_cancelled)
            yield decoder
            is_new = opening is None or opening.ids != row.ids[: row.unedited]
            if is_new and model.may_keep(self.scope, row):
                model.keep_opening(self.scope, row, Opening(row.ids, decoder.prefix_of(0)))
