"""Measuring a study's divergence: a block of cases at a time under a, and then the same block under b.

Only one block's logits exist at a time, in a temporary file, and only one model is needed at a time.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import msgspec
import torch
from torch import Tensor

from inference.errors import InvalidInput
from inference.format.model_size import size_factor
from inference.format.rounding import rounded_number
from inference.hub.spec import ModelSpec
from inference.loading import Models
from inference.network.devices import device_errors_explained
from inference.network.edit_values import tensor_edits
from inference.network.model import CancelCheck, LoadedModel, never_cancel
from inference.plan import Plan
from inference.probes.divergence import compared_tokens
from inference.probes.kl import Measured, Reference, measure, spooled
from inference.probes.listed_steps import FoundStep, by_position, find_steps
from inference.requests import DEFAULT_LIMITS, Limits, SweepProgress
from inference.studies.definition import Cells, Definition
from inference.studies.divergence import BLOCK_TOKENS, DivergenceWork, StudyDivergence, Tally, WorstToken
from inference.studies.left_out import CANNOT_RUN, PAST_LIMIT
from inference.studies.row_texts import plan_with, text_of
from inference.studies.rows import Row
from inference.studies.scoring import LabelScorer

CONTEXT_TOKENS = 12
NO_TEXT = "they have no measured text under the first variant"


@dataclass(frozen=True)
class _Text:
    """One case's tokens, and the plan under which each side reads them. Behind a server, a has none."""

    case: int
    steps: list[FoundStep]
    a: Plan | None
    b: Plan
    # How many of a's first steps are not measured, because b predicts nothing for them.
    skipped: int = 0

    @property
    def ids(self) -> list[int]:
        return [token_id for step in self.steps for token_id in step.ids]

    @property
    def length(self) -> int:
        return max(len(side.prompt_ids) for side in (self.a, self.b) if side) + len(self.ids)


@torch.inference_mode()
def study_divergence(
    work: DivergenceWork,
    definition: Definition,
    rows: Iterable[tuple[Cells, Row]],
    case_count: int,
    pool: Models,
    limits: Limits = DEFAULT_LIMITS,
    checkpoint: CancelCheck = never_cancel,
    progress: SweepProgress | None = None,
) -> StudyDivergence:
    """`rows` are variant a's, in the order of the cases, from case `progress.answered` on."""
    so_far = progress or SweepProgress()
    tally = msgspec.convert(so_far.sums, Tally)
    is_local = len(work.sequences) > 1

    def model(index: int) -> LoadedModel:
        return pool.get(work.sequences[index].model, work.sequences[index].revision)

    spec_a, spec_b = model(0).spec if is_local else None, model(-1).spec
    factor = max(size_factor(spec.shape) for spec in (spec_a, spec_b) if spec)
    limits = msgspec.structs.replace(limits, max_sweep_tokens=max(1, limits.max_sweep_tokens // factor))

    def texts() -> Iterator[_Text]:
        for cells, row in rows:
            checkpoint()
            is_past = tally.read >= limits.max_sweep_tokens
            found = PAST_LIMIT if is_past else _text(work, definition, cells, row, spec_a, spec_b, limits)
            if isinstance(found, _Text):
                tally.read += found.length * len(work.sequences)
                found = found if tally.read <= limits.max_sweep_tokens else PAST_LIMIT
            if isinstance(found, str):
                tally.leave_out(row.case, found)
            else:
                yield found

    def add(block: list[_Text]) -> None:
        block = sorted(block, key=lambda text: text.length)
        with device_errors_explained(), ExitStack() as stack:
            references: Iterable[Reference] = by_position(step for text in block for step in text.steps)
            if is_local:
                chunks = _logits(model(0), [(text.a, text.ids) for text in block if text.a], checkpoint)
                references = stack.enter_context(spooled(chunks))()
            chunks = _logits(model(-1), [(text.b, text.ids) for text in block], checkpoint)
            measured = iter(list(measure(references, chunks, (i for text in block for i in text.ids))))
        for text in block:
            _tally(tally, text, list(itertools.islice(measured, len(text.ids))), spec_b, limits)

    block: list[_Text] = []
    for text in texts():
        block.append(text)
        if sum(one.length for one in block) >= BLOCK_TOKENS:
            add(block)
            block, so_far.answered, so_far.sums = [], text.case + 1, msgspec.to_builtins(tally)
            so_far.on_batch(max(so_far.answered / case_count, tally.read / limits.max_sweep_tokens))
    if block:
        add(block)
    return tally.result(is_lower_bound=not is_local)


def _text(
    work: DivergenceWork,
    definition: Definition,
    cells: Cells,
    row: Row,
    spec_a: ModelSpec | None,
    spec_b: ModelSpec,
    limits: Limits,
) -> _Text | str:
    """The case's text under both variants, or else why it has none."""
    if row.error is not None:
        return CANNOT_RUN
    try:
        filled_a, filled_b = (definition.fill(variant, cells, row.case) for variant in (work.a, work.b))
        if spec_a is None:
            steps = find_steps(row.listed or (), spec_b)
            if not any(step.listed for step in steps):
                return NO_TEXT
            text = [token_id for step in steps for token_id in step.ids]
            return _Text(row.case, steps, None, plan_with(filled_b, text, spec_b, limits))
        if not (text := text_of(filled_a, row, spec_a, limits)):
            return NO_TEXT
        a, b = plan_with(filled_a, text, spec_a, limits), plan_with(filled_b, text, spec_b, limits)
    except InvalidInput:
        return CANNOT_RUN
    # A side with no prompt and no start token predicts nothing for the text's first token.
    count = min(len(a.given_ids), len(b.given_ids))
    steps = [FoundStep([token_id], None) for token_id in text[-count:]]
    a_from, b_from = (replace(side, prompt_ids=side.prompt_ids + side.given_ids[:-count]) for side in (a, b))
    return _Text(row.case, steps, a_from, b_from, len(a.given_ids) - count)


def _logits(
    model: LoadedModel, texts: list[tuple[Plan, list[int]]], checkpoint: CancelCheck
) -> Iterator[Tensor]:
    """Those that predict each text's ids after its plan's prompt, in chunks of [positions, vocabulary]."""
    for edits, group in itertools.groupby(texts, lambda text: (text[0].params.ablate, text[0].edits)):
        scorer = LabelScorer(model, tensor_edits(model, *edits, checkpoint), checkpoint)
        yield from scorer.logits_along([(planned.prompt_ids, tuple(ids[:-1])) for planned, ids in group])


def _tally(
    tally: Tally, text: _Text, measured: list[Measured | None], spec: ModelSpec, limits: Limits
) -> None:
    vocabulary, prompt = spec.encoder.vocabulary, (text.a or text.b).prompt_ids
    ids = prompt + text.ids
    steps = (number for number, step in enumerate(text.steps, text.skipped) for _ in step.ids)
    for position, (step, one) in enumerate(zip(steps, measured, strict=True), len(prompt)):
        if one is None:
            continue
        tally.add_token(one.same_top, one.logprob_a, one.logprob_b)
        if tally.is_among_worst(kl := rounded_number(one.kl)):
            piece = vocabulary.piece(ids[position])
            before = vocabulary.tokens(ids[max(0, position - CONTEXT_TOKENS) : position])
            worst = WorstToken(
                case=text.case,
                step=step,
                position=position if text.a else None,
                token=piece.token,
                bytes=piece.bytes,
                before="".join(token.text for token in before if not token.special),
                kl=kl,
                same_top=one.same_top,
                candidates=compared_tokens(one, vocabulary),
            )
            tally.add_worst(worst)
    tally.add_case([one.kl for one in measured if one], limits.max_sweep_tokens)
