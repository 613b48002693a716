"""Influence by deletion: take each span's ids out, and measure the token again.

Nothing is tokenized anew. All that comes before a span is unchanged, so its keys and values are reused.
"""

from inference.format.rounding import rounded_number
from inference.network.model import Row
from inference.probes.replayer import Replayer
from inference.probes.sweep import BaseRun, Measure, Variation
from inference.questions import Influence, InfluenceQuestion, SpanEffect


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
    texts = [token.text for token in model.spec.encoder.vocabulary.tokens(ids)]
    return Influence(
        base.value,
        [
            SpanEffect(
                start,
                end,
                "".join(texts[start:end]),
                rounded_number(base.value - without[cell]) if cell in without else None,
            )
            for cell, (start, end) in enumerate(question.spans)
        ],
    )
