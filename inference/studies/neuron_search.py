"""Searching a study's cases for where a neuron fires. A pass ends at the neuron's layer.

With labels, a case's text is its prompt. Without, it goes on through what was generated or scored.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import torch

from inference.errors import InvalidInput
from inference.format.model_size import size_factor
from inference.format.prefixes import shared_length
from inference.format.rounding import rounded_number
from inference.loading import Models
from inference.network.devices import device_errors_explained
from inference.network.edit_values import tensor_edits
from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, LoadedModel, never_cancel
from inference.network.model import Row as BatchRow
from inference.network.prefix import CachedPrefix
from inference.network.replay import LayerState, replay
from inference.params import Ablation
from inference.params.edits import Edit
from inference.probes.sweep import BATCH_CACHE_BYTES, BATCH_TOKENS, sweep_bytes
from inference.requests import DEFAULT_LIMITS, Limits, SweepProgress
from inference.studies.definition import Cells, Definition
from inference.studies.left_out import CANNOT_RUN, PAST_LIMIT
from inference.studies.neuron import NeuronSearch, Peak, PeakTally, StudyNeuron, StudyNeuronQuery
from inference.studies.row_texts import plan_with, text_of
from inference.studies.rows import Row

# The tokens that are shown around a peak.
BEFORE, AFTER = 16, 4
# The opening is what this many of the first cases begin with.
OPENING_CASES = 64


@dataclass(frozen=True)
class _Text:
    case: int
    ids: list[int]
    edits: tuple[tuple[Ablation, ...], tuple[Edit, ...]]


@torch.inference_mode()
def study_neuron(
    work: NeuronSearch,
    definition: Definition,
    rows: Iterable[tuple[Cells, Row]],
    case_count: int,
    pool: Models,
    limits: Limits = DEFAULT_LIMITS,
    checkpoint: CancelCheck = never_cancel,
    progress: SweepProgress | None = None,
) -> StudyNeuron:
    """`rows` are the variant's, in the order of the cases, from case `progress.answered` on."""
    so_far = progress or SweepProgress()
    tally = msgspec.convert(so_far.sums, PeakTally)
    model = pool.get(work.sequences[0].model, work.sequences[0].revision)
    model.require("neurons")
    model.require_neuron(work.query.layer, work.query.index, "index")
    most = max(1, limits.max_sweep_tokens // size_factor(model.spec.shape))

    def every_text() -> Iterator[_Text | tuple[int, str]]:
        """Each case's text, or else the case and why it has none."""
        for cells, row in rows:
            checkpoint()
            found = PAST_LIMIT if tally.read >= most else _text(work, definition, cells, row, model, limits)
            yield (row.case, found) if isinstance(found, str) else found

    waiting = every_text()
    if tally.opening is None:
        first = list(itertools.islice(waiting, OPENING_CASES))
        tally.opening = _opening_of([text.ids for text in first if isinstance(text, _Text)])
        waiting = itertools.chain(first, waiting)
    reader = _Reader(model, work.query, tally, checkpoint)
    batch: list[_Text] = []
    for text in waiting:
        if batch and not (isinstance(text, _Text) and reader.fits([*batch, text])):
            reader.add(batch)
            batch, so_far.answered, so_far.sums = [], batch[-1].case + 1, msgspec.to_builtins(tally)
            so_far.on_batch(min(1.0, max(so_far.answered / case_count, tally.read / most)))
        if not isinstance(text, _Text):
            tally.leave_out(*text)
        elif tally.read >= most:
            tally.leave_out(text.case, PAST_LIMIT)
        else:
            batch.append(text)
    if batch:
        reader.add(batch)
    return tally.result()


def _text(
    work: NeuronSearch, definition: Definition, cells: Cells, row: Row, model: LoadedModel, limits: Limits
) -> _Text | str:
    if row.error is not None:
        return CANNOT_RUN
    try:
        filled = definition.fill(work.query.variant, cells, row.case)
        ids = [] if filled.labels else text_of(filled, row, model.spec, limits)
        # A plan needs a token after the prompt, so any one stands in where there is none.
        planned = plan_with(filled, ids or [0], model.spec, limits)
    except InvalidInput:
        return CANNOT_RUN
    whole = planned.prompt_ids + (planned.given_ids if ids else [])
    return _Text(row.case, whole, (planned.params.ablate, planned.edits))


def _opening_of(texts: list[list[int]]) -> list[int]:
    """What the texts begin with. Texts that are all the same have no opening, and are searched whole."""
    return texts[0][: shared_length(*texts)] if any(text != texts[0] for text in texts) else []


class _Reader:
    """Reads batches of texts into the tally. Their opening is read once, if the model can go on from it."""

    def __init__(
        self, model: LoadedModel, query: StudyNeuronQuery, tally: PeakTally, checkpoint: CancelCheck
    ) -> None:
        self._model, self._query, self._tally, self._checkpoint = model, query, tally, checkpoint
        self._opening = tally.opening or []
        # What the texts of the last batch were edited by. The three below depend on it.
        self._edited_by: object = None
        self._edits: tuple[TensorEdit, ...] = ()
        self._prefix = CachedPrefix()
        self._opening_activations: list[float] = []

    def fits(self, batch: list[_Text]) -> bool:
        longest = max(len(text.ids) for text in batch)
        held = len(batch) * longest * self._model.architecture.cache_bytes_per_token
        is_small = len(batch) * (longest - self._skipped(batch)) <= BATCH_TOKENS and held <= BATCH_CACHE_BYTES
        return is_small and batch[0].edits == batch[-1].edits

    def add(self, batch: list[_Text]) -> None:
        model, skipped = self._model, self._skipped(batch)
        room = sweep_bytes(model, max(len(text.ids) for text in batch))
        found: list[list[float]] = []
        with device_errors_explained(), model.prefixes.reserve(room):
            if batch[0].edits != self._edited_by:
                self._read_opening(batch[0])
            replay(
                model.architecture,
                [BatchRow(text.ids, edits=self._edits) for text in batch],
                [self._query.layer],
                lambda state: found.extend(self._activations(state)),
                self._checkpoint,
                prefix=self._prefix.first(skipped) if skipped else None,
            )
        for text, own in zip(batch, found, strict=True):
            activations = (self._opening_activations[:skipped] + own)[: len(text.ids)]
            searched = range(self._shared(text), len(text.ids))
            peaks = [pick(searched, key=activations.__getitem__) for pick in (max, min)]
            highest, lowest = (self._peak(text, activations, position) for position in peaks)
            self._tally.add_case(highest, lowest, activations[searched.start :])
            self._tally.read += len(text.ids) - skipped

    def _shared(self, text: _Text) -> int:
        """How many of its first tokens are the opening's. Its last is always its own."""
        return shared_length(self._opening, text.ids[:-1])

    def _skipped(self, batch: list[_Text]) -> int:
        return min(map(self._shared, batch)) if self._model.capabilities.can_resume else 0

    def _read_opening(self, text: _Text) -> None:
        model = self._model
        self._edited_by, self._prefix = text.edits, CachedPrefix()
        self._edits = tensor_edits(model, *text.edits, self._checkpoint)

        def read(state: LayerState) -> None:
            self._prefix.add(state)
            if state.layer == self._query.layer:
                (self._opening_activations,) = self._activations(state)

        if self._opening and model.capabilities.can_resume:
            layers = range(len(model.architecture.blocks))
            replay(
                model.architecture,
                [BatchRow(self._opening, edits=self._edits)],
                layers,
                read,
                self._checkpoint,
            )

    def _activations(self, state: LayerState) -> list[list[float]]:
        return state["neuron"][:, :, self._query.index].tolist()

    def _peak(self, text: _Text, activations: list[float], position: int) -> Peak:
        around = slice(max(0, position - BEFORE), position + AFTER + 1)
        return Peak(
            case=text.case,
            position=position,
            activation=rounded_number(activations[position]),
            start=around.start,
            tokens=self._model.spec.encoder.vocabulary.pieces(text.ids[around]),
            activations=list(map(rounded_number, activations[around])),
        )
