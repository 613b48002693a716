"""A variant's rows on a local model."""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from cachetools import LRUCache

from inference import engine
from inference.errors import HeatmapError, InferenceFailed, InvalidInput
from inference.network.devices import device_errors_explained
from inference.network.edit_values import tensor_edits
from inference.network.model import CancelCheck, LoadedModel, never_cancel
from inference.params import MAX_BATCH
from inference.params.edits import Edit
from inference.plan import check_revision, plan
from inference.probes.sweep import sweep_bytes
from inference.requests import DEFAULT_LIMITS, Finished, Limits, Request
from inference.studies.definition import Cells, Definition, Filled, without_probes
from inference.studies.encoding import Known, encode_row
from inference.studies.grading import graded_row
from inference.studies.rows import Row, failed_row, labelled_row
from inference.studies.scoring import LabelScorer, Scored

# The prompts and new tokens of the rows that are generated together. Other jobs wait for this much.
GENERATED_TOKENS = 1024
NOT_FINITE = InferenceFailed("The model gave numbers that are not finite. Run it in float32.")
# The prompts and spellings of the rows that are held as token ids at one time.
ENCODED_TOKENS = 150_000
PAUSED_ROWS = 4

# Long rows that were left half read, so that a job which gave way to another goes on where it was.
_paused: LRUCache[Hashable, Scored] = LRUCache(PAUSED_ROWS)


@torch.inference_mode()
def run_rows(
    model: LoadedModel,
    definition: Definition,
    variant: int,
    cases: Iterable[tuple[int, Cells]],
    limits: Limits = DEFAULT_LIMITS,
    *,
    checkpoint: CancelCheck = never_cancel,
) -> Iterator[list[Row]]:
    """One row for each numbered case, a batch at a time. The batches follow the order of the cases.

    A row that takes long is preceded by empty batches, at which the caller may stop and come back later.
    A fault of one case, such as its length, is that row's `error`. Any other is raised.
    """
    check_revision(model.spec.ref, definition.variants[variant].revision)
    run = _labelled if definition.labels else _generated
    with device_errors_explained():
        yield from run(model, definition, variant, cases, limits, checkpoint)


def _labelled(
    model: LoadedModel,
    definition: Definition,
    variant: int,
    cases: Iterable[tuple[int, Cells]],
    limits: Limits,
    checkpoint: CancelCheck,
) -> Iterator[list[Row]]:
    own = definition.variants[variant]
    weights = (model.spec.ref, model.dtype, own.params.ablate)

    @lru_cache(8)
    def scorer(edits: tuple[Edit, ...]) -> LabelScorer:
        return LabelScorer(model, tensor_edits(model, own.params.ablate, edits, checkpoint), checkpoint)

    def scored_batches(cases: list[_Ready]) -> Iterator[list[Scored]]:
        with model.prefixes.reserve(sweep_bytes(model, max(len(one.scored.prompt_ids) for one in cases))):
            yield from scorer(cases[0].edits).score([one.scored for one in cases])

    for group in _groups(model, definition, variant, cases, limits, checkpoint):
        # Failed rows keep their place among the others, so that the rows so far are a fair sample.
        waiting = deque(group)
        ready = deque(one for one in group if isinstance(one, _Ready))
        if ready:
            ready[0].scored = _paused.pop((weights, ready[0].key), ready[0].scored)
        for batch in scored_batches(list(ready)) if ready else ():
            rows = []
            if not batch:
                _paused[weights, ready[0].key] = ready[0].scored
            for _ in batch:
                while isinstance(first := waiting.popleft(), Row):
                    rows.append(first)
                _paused.pop((weights, ready.popleft().key), None)
                rows.append(first.row(model, variant))
            yield rows
        if waiting:
            yield [one for one in waiting if isinstance(one, Row)]


@dataclass
class _Ready:
    """A case that can be scored."""

    filled: Filled
    edits: tuple[Edit, ...]
    scored: Scored

    @cached_property
    def key(self) -> Hashable:
        """All that its numbers depend on, beside the model and its ablations."""
        scored = self.scored
        spellings = tuple((name, *own.items()) for name, own in scored.spellings.items())
        return scored.case, tuple(scored.prompt_ids), spellings, self.edits

    def row(self, model: LoadedModel, variant: int) -> Row:
        scored, filled = self.scored, self.filled
        logprobs, spellings = scored.logprobs(), scored.likeliest_spellings()
        if not all(map(math.isfinite, logprobs.values())):
            return failed_row(scored.case, variant, NOT_FINITE, filled.expected)
        top_token = model.spec.encoder.vocabulary.piece(scored.top_token_id).token
        return labelled_row(
            scored.case, variant, logprobs, filled.expected, top_token, spellings, absent=filled.absent
        )


def _groups(
    model: LoadedModel,
    definition: Definition,
    variant: int,
    cases: Iterable[tuple[int, Cells]],
    limits: Limits,
    checkpoint: CancelCheck,
) -> Iterator[list[_Ready | Row]]:
    """Runs of cases that have the same edits and fit in memory together. One that cannot run is its row."""
    group: list[_Ready | Row] = []
    tokens, edits, known = 0, None, Known()
    for case, cells in cases:
        checkpoint()
        try:
            filled = definition.fill(variant, cells, case)
            encoded = encode_row(filled, model.spec, None, limits, None if definition.has_options else known)
        except InvalidInput as error:
            group.append(failed_row(case, variant, error, definition.expected_of(cells)))
            continue
        if tokens and (tokens + encoded.token_count > ENCODED_TOKENS or encoded.plan.edits != edits):
            yield group
            group, tokens = [], 0
        tokens, edits = tokens + encoded.token_count, encoded.plan.edits
        group.append(_Ready(filled, edits, Scored(case, encoded.plan.prompt_ids, encoded.spellings)))
    yield group


def _generated(
    model: LoadedModel,
    definition: Definition,
    variant: int,
    cases: Iterable[tuple[int, Cells]],
    limits: Limits,
    checkpoint: CancelCheck,
) -> Iterator[list[Row]]:
    def generate(batch: dict[int, Request]) -> list[Row]:
        numbers, rows = list(batch), []

        def fail(index: int, error: HeatmapError) -> None:
            rows.append(failed_row(numbers[index], variant, error, expected[numbers[index]]))

        for event in engine.run(model, list(batch.values()), limits, checkpoint=checkpoint, on_failure=fail):
            if isinstance(event, Finished):
                case = numbers[event.index]
                rows.append(graded_row(definition, case, variant, event.trace, expected[case]))
        return rows

    batch: dict[int, Request] = {}
    failed: list[Row] = []
    expected: dict[int, str | None] = {}
    tokens = 0
    for case, cells in cases:
        checkpoint()
        expected[case] = definition.expected_of(cells)
        try:
            request = Request(without_probes(definition.fill(variant, cells, case).params))
            planned = plan(request, model.spec, limits)
        except InvalidInput as error:
            failed.append(failed_row(case, variant, error, expected[case]))
            continue
        batch[case] = request
        tokens += len(planned.prompt_ids) + planned.params.max_new_tokens
        if tokens >= GENERATED_TOKENS or len(batch) == MAX_BATCH:
            yield failed + generate(batch)
            batch, failed, tokens = {}, [], 0
    if batch or failed:
        yield failed + (generate(batch) if batch else [])
