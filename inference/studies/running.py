"""A variant's rows on a local model."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import torch

from inference import engine
from inference.errors import HeatmapError, InferenceFailed, InvalidInput
from inference.network.devices import device_errors_explained
from inference.network.edit_values import tensor_edits
from inference.network.model import CancelCheck, LoadedModel, never_cancel
from inference.params import MAX_BATCH
from inference.params.edits import Edit
from inference.plan import check_revision, plan
from inference.requests import DEFAULT_LIMITS, Finished, Limits, Request
from inference.studies.definition import Cells, Definition, light
from inference.studies.encoding import encode_row
from inference.studies.rows import Row, failed_row, generated_row, labelled_row
from inference.studies.scoring import LabelScorer, Scored

# The prompts and new tokens of the rows that are generated together. Other jobs wait for this much.
GENERATED_TOKENS = 1024
NOT_FINITE = InferenceFailed("The model gave numbers that are not finite. Run it in float32.")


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
    """One row for each numbered case, a batch at a time and in no fixed order.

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
    by_edits: dict[tuple[Edit, ...], list[Scored]] = defaultdict(list)
    expected, failed = {}, []
    for case, cells in cases:
        filled = definition.fill(variant, cells, case)
        expected[case] = filled.expected
        try:
            encoded = encode_row(filled, model.spec, None, limits)
        except InvalidInput as error:
            failed.append(failed_row(case, variant, error, filled.expected))
        else:
            by_edits[encoded.plan.edits].append(Scored(case, encoded.plan.prompt_ids, encoded.spellings))
    if failed:
        yield failed

    def row_of(scored: Scored) -> Row:
        if not all(map(math.isfinite, scored.read.values())):
            return failed_row(scored.case, variant, NOT_FINITE, expected[scored.case])
        top_token = model.spec.encoder.vocabulary.piece(scored.top_token_id).token
        return labelled_row(
            scored.case,
            variant,
            scored.logprobs(),
            expected[scored.case],
            top_token,
            scored.likeliest_spellings(),
        )

    for edits, group in by_edits.items():
        applied = tensor_edits(model, definition.variants[variant].params.ablate, edits, checkpoint)
        for batch in LabelScorer(model, applied, checkpoint).score(group):
            yield [row_of(scored) for scored in batch]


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
            rows.append(failed_row(numbers[index], variant, error))

        for event in engine.run(model, list(batch.values()), limits, checkpoint=checkpoint, on_failure=fail):
            if isinstance(event, Finished):
                rows.append(generated_row(numbers[event.index], variant, event.trace))
        return rows

    batch: dict[int, Request] = {}
    tokens = 0
    for case, cells in cases:
        request = Request(light(definition.fill(variant, cells, case).params))
        try:
            planned = plan(request, model.spec, limits)
        except InvalidInput as error:
            yield [failed_row(case, variant, error)]
            continue
        batch[case] = request
        tokens += len(planned.prompt_ids) + planned.params.max_new_tokens
        if tokens >= GENERATED_TOKENS or len(batch) == MAX_BATCH:
            yield generate(batch)
            batch, tokens = {}, 0
    if batch:
        yield generate(batch)
