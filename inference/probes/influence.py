"""Influence by deletion: take each span's ids out, and measure the token again.

Nothing is tokenized anew. All that comes before a span is unchanged, so its keys and values are reused.
"""

from dataclasses import replace

import torch

from inference.format.rounding import rounded_number
from inference.network.edits import TensorEdit
from inference.network.model import Row
from inference.probes.lens import lens_logits
from inference.probes.replayer import Replayer
from inference.probes.sweep import LOGITS_ROWS, BaseRun, Measure, Variation, log_probability
from inference.questions import Influence, InfluenceQuestion, SpanEffect
from inference.questions.spans import Span


def influence(replayer: Replayer, question: InfluenceQuestion) -> Influence:
    model, all_ids = replayer.model, question.sequence.ids
    ids, edits = all_ids[: question.end - 1], replayer.edits()
    measure = Measure(all_ids[question.token : question.end], question.versus_token_id)
    base = BaseRun(model, Row(ids, edits=edits), measure, replayer.check_cancelled)
    variations = [
        Variation(
            cell, Row(ids[:start] + ids[end:], edits=tuple(edit.without(start, end) for edit in edits)), start
        )
        for cell, (start, end) in enumerate(question.spans)
        if end - start < question.token
    ]
    without = base.sweep(variations, replayer.progress)
    effects = {cell: rounded_number(base.value - value) for cell, value in without.items()}
    # A lead over a rival is no probability, so it has no support.
    in_place = _span_logprobs(replayer, question.spans) if effects and measure.versus_token_id is None else {}
    texts = [token.text for token in model.spec.encoder.vocabulary.tokens(ids)]
    return Influence(
        base.value,
        [
            SpanEffect(start, end, "".join(texts[start:end]), effects.get(cell)).supported(in_place.get(cell))
            for cell, (start, end) in enumerate(question.spans)
        ],
    )


def _span_logprobs(replayer: Replayer, spans: list[Span]) -> dict[int, float | None]:
    """The model's log-probability for each span after all that comes before it, by cell."""
    architecture, last = replayer.model.architecture, max(end for _, end in spans)
    first = max(1, min(start for start, _ in spans))
    (stream,) = replayer.collect(lambda state: state["resid_post"], [len(architecture.blocks) - 1], last - 1)
    targets = torch.tensor(replayer.sequence.ids[:last], device=stream.device)
    logprobs = [0.0] * first
    for start in range(first, last, LOGITS_ROWS):
        replayer.check_cancelled()
        end = min(start + LOGITS_ROWS, last)
        logits = lens_logits(architecture, stream[start - 1 : end - 1])
        logprobs += log_probability(logits, targets[start:end], None).tolist()
    return {
        cell: sum(logprobs[start:end]) if start else _opening_logprob(replayer, end)
        for cell, (start, end) in enumerate(spans)
    }


def _opening_logprob(replayer: Replayer, end: int) -> float | None:
    """Nothing predicts a text's first span, so it is read after the start token.

    A model with none has its end token there, which is what came before a text in training.
    """
    encoder, ids = replayer.model.spec.encoder, replayer.sequence.ids[:end]
    start_id = encoder.eos_id if encoder.bos_id is None else encoder.bos_id
    if start_id is None:
        return None
    row = Row([start_id, *ids[:-1]], edits=tuple(map(_one_later, replayer.edits())))
    return BaseRun(replayer.model, row, Measure(ids), replayer.check_cancelled).value


def _one_later(edit: TensorEdit) -> TensorEdit:
    """The same edit on the same tokens, after a start token. An edit of the whole text holds there too."""
    if edit.positions is None:
        return replace(edit, from_position=edit.from_position and edit.from_position + 1)
    return replace(edit, positions=tuple(position + 1 for position in edit.positions))
