"""What sweeps share: a measure of log-probabilities, taken on many variations of a sequence in batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.prefix import CachedPrefix
from inference.network.replay import LayerState, Rewire, Start, replay
from inference.probes.lens import lens_logits
from inference.probes.lists import as_lists
from inference.requests import SweepProgress

# Enough tokens for efficient products. More would only add padding and memory.
BATCH_TOKENS = 384
# For the keys and values of a batch, which every row holds for its whole length.
BATCH_CACHE_BYTES = 192 * 2**20
LOGITS_ROWS = 64


class Measure(NamedTuple):
    """The summed log-probability of `token_ids` after a text, less that of `versus_token_id`."""

    token_ids: list[int]
    versus_token_id: int | None = None
    # With this nothing is summed: a variation fills one cell for each token, from its own `cell` on.
    by_token: bool = False


@dataclass(frozen=True)
class Variation:
    """One cell of a sweep. Its row ends with all of the measure's tokens but the last.

    Before `first_position` and before `first_layer`, it is the same as the sweep's base run.
    """

    cell: int
    row: Row
    first_position: int = 0
    first_layer: int = 0


def sweep_bytes(model: LoadedModel, length: int) -> int:
    """The most that the keys and values of a text this long take, with one batch that goes on from it."""
    own = length * model.architecture.cache_bytes_per_token
    return own + max(own, min(BATCH_CACHE_BYTES, BATCH_TOKENS * own))


class BaseRun:
    """One whole pass, kept so that its variations compute only what differs from it."""

    def __init__(
        self,
        model: LoadedModel,
        row: Row,
        measure: Measure,
        check_cancelled: CancelCheck,
        keep: Sequence[str] = (),
    ) -> None:
        """`keep` names the sites to hold in `kept`. With `resid_post`, variations can skip layers."""
        self._model, self._measure, self._check_cancelled = model, measure, check_cancelled
        self._last_layer = len(model.architecture.blocks) - 1
        self._prefix = CachedPrefix()
        # By site and layer, each [tokens, width].
        self.kept: dict[tuple[str, int], Tensor] = {}

        def read(state: LayerState) -> None:
            self.kept |= {(site, state.layer): state[site][0] for site in keep if site in state.tensors}
            if model.capabilities.can_resume:
                self._prefix.add(state)
            if state.layer == self._last_layer:
                self.values = self._measured(state, [len(row.ids)])
                self.value = self.values[0]

        replay(model.architecture, [row], range(self._last_layer + 1), read, check_cancelled)

    def prefix(self, count: int) -> CachedPrefix | None:
        """The keys and values of its first tokens, if there are any and the model can go on from them."""
        return self._prefix.first(count) if count and self._model.capabilities.can_resume else None

    def sweep(self, variations: Sequence[Variation], progress: SweepProgress) -> dict[int, float]:
        """The measure on each variation, by cell. Neighbours are batched, so list similar ones together."""
        total = sum(map(self._cost, variations))
        waiting = [variation for variation in variations if variation.cell not in progress.measured]
        left = sum(map(self._cost, waiting))
        for batch in self._batches(waiting):
            cells = (one.cell + place for one in batch for place in range(len(self.values)))
            progress.measured |= zip(cells, self._run(batch), strict=True)
            if left := left - sum(map(self._cost, batch)):
                progress.on_batch(1 - left / total)
        return progress.measured

    def _skipped(self, variation: Variation) -> int:
        """How many of its first tokens need no pass. Those at which the measure is read always do."""
        unread = len(variation.row.ids) - len(self._measure.token_ids)
        return min(variation.first_position, unread) if self._model.capabilities.can_resume else 0

    def _cost(self, variation: Variation) -> int:
        layers = self._last_layer + 1 - variation.first_layer
        return (len(variation.row.ids) - self._skipped(variation)) * layers

    def _batches(self, variations: Sequence[Variation]) -> Iterator[list[Variation]]:
        most_cached = BATCH_CACHE_BYTES // max(1, self._model.architecture.cache_bytes_per_token)

        def fits(batch: list[Variation]) -> bool:
            longest = max(len(one.row.ids) for one in batch)
            tokens = longest - min(map(self._skipped, batch))
            is_small = len(batch) * tokens <= BATCH_TOKENS and len(batch) * longest <= most_cached
            return is_small and batch[0].first_layer == batch[-1].first_layer

        batch: list[Variation] = []
        for variation in variations:
            if batch and not fits([*batch, variation]):
                yield batch
                batch = []
            batch.append(variation)
        if batch:
            yield batch

    def _run(self, batch: list[Variation]) -> list[float]:
        return self._measure_each(batch)

    def _measure_each(self, batch: list[Variation], rewire: Rewire | None = None) -> list[float]:
        skipped = min(map(self._skipped, batch))
        lengths = [len(one.row.ids) - skipped for one in batch]
        values: list[float] = []
        self._replay(
            batch, [self._last_layer], lambda last: values.extend(self._measured(last, lengths)), rewire
        )
        return values

    def _replay(
        self,
        batch: list[Variation],
        layers: list[int],
        read: Callable[[LayerState], None],
        rewire: Rewire | None = None,
    ) -> None:
        """One pass over a batch, from the first layer and position at which it differs from this run."""
        skipped, layer = min(map(self._skipped, batch)), batch[0].first_layer
        residual = self.kept.get(("resid_post", layer - 1)) if self._model.capabilities.can_resume else None
        replay(
            self._model.architecture,
            [one.row for one in batch],
            layers,
            read,
            self._check_cancelled,
            start=None if residual is None else Start(layer, residual[None, skipped:]),
            prefix=self.prefix(skipped),
            rewire=rewire,
        )

    def _measured(self, last: LayerState, lengths: list[int]) -> list[float]:
        """The measure for each row of the last layer's state, from the row's final positions."""
        token_ids, versus, by_token = self._measure
        stream = last["resid_post"]
        residuals = torch.cat([stream[row, end - len(token_ids) : end] for row, end in enumerate(lengths)])
        targets = torch.tensor(token_ids * len(lengths), device=residuals.device)
        logprobs = [
            log_probability(lens_logits(self._model.architecture, rows), ids, versus)
            for rows, ids in zip(residuals.split(LOGITS_ROWS), targets.split(LOGITS_ROWS), strict=True)
        ]
        values = torch.cat(logprobs).cpu().double()
        return as_lists(values if by_token else values.view(len(lengths), -1).sum(dim=1))


def log_probability(logits: Tensor, ids: Tensor, versus_token_id: int | None) -> Tensor:
    """Of one token in each row, less that of another if it is given: [rows, vocabulary], [rows] -> [rows]."""
    own = logits.gather(1, ids[:, None])
    return (
        own[:, 0] - logits[:, versus_token_id]
        if versus_token_id is not None
        else -(logits - own).logsumexp(1)
    )
