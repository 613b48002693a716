"""Sources: the answer is read again without each span of the prompt, with only that span, and with none.

One pass serves every sentence, since each token's log-probability is kept. As for influence, ids are deleted
and nothing is tokenized anew, so the keys and values before the first deletion are reused.
"""

from collections.abc import Iterator

import numpy as np

from inference.format.rounding import rounded, rounded_number
from inference.network.model import Row
from inference.probes.replayer import Replayer
from inference.probes.sweep import BaseRun, Measure, Variation
from inference.questions.sources import SourcedSentence, SourcedToken, Sources, SourceSpan, SourcesQuestion
from inference.questions.spans import Span

# The stretches that one variation deletes, in order.
Deleted = tuple[Span, ...]


def sources(replayer: Replayer, question: SourcesQuestion) -> Sources:
    spans, first, end = question.spans, question.sentences[0][0], question.sentences[-1][1]
    without: list[Deleted] = [(span,) for span in spans]
    nothing = tuple(_joined(spans))
    only = [tuple(_but(nothing, span)) for span in spans]
    logprobs = _logprobs(replayer, first, end, without, [nothing, *only])
    totals = logprobs[()]
    # Each is [answer's tokens, spans].
    effects = np.stack([totals - logprobs[deleted] for deleted in without], axis=1)
    alone = np.stack([logprobs[deleted] - logprobs[nothing] for deleted in only], axis=1)
    texts = [token.text for token in replayer.model.spec.encoder.vocabulary.tokens(question.sequence.ids)]

    def sentence(start: int, end: int) -> SourcedSentence:
        own = slice(start - first, end - first)
        by_token = map(SourcedToken, texts[start:end], *(rounded(a[own]) for a in (totals, effects, alone)))
        lost, lifted = (rounded(values[own].sum(axis=0)) for values in (effects, alone))
        total = rounded_number(totals[own].sum())
        return SourcedSentence(start, end, "".join(texts[start:end]), total, lost, lifted, list(by_token))

    return Sources(
        [SourceSpan(start, end, "".join(texts[start:end])) for start, end in spans],
        [sentence(*span) for span in question.sentences],
    )


def _logprobs(
    replayer: Replayer, first: int, end: int, without: list[Deleted], only: list[Deleted]
) -> dict[Deleted, np.ndarray]:
    """Of each token from `first` up to `end`, under each variation and under none."""
    ids = replayer.sequence.ids
    whole, width = Row(ids[: end - 1], edits=replayer.edits()), end - first
    base = BaseRun(replayer.model, whole, Measure(ids[first:end], by_token=True), replayer.check_cancelled)
    # Neighbours share a batch, so they should be of like length. With one or two spans, some are the same.
    by_length = sorted(only, key=lambda deleted: sum(a - b for a, b in deleted))
    distinct = [deleted for deleted in dict.fromkeys(without + by_length) if deleted]
    variations = [
        Variation(place * width, _without(whole, deleted), deleted[0][0])
        for place, deleted in enumerate(distinct)
    ]
    measured = base.sweep(variations, replayer.progress)
    rows = np.array([measured[cell] for cell in range(len(distinct) * width)]).reshape(-1, width)
    return {(): np.array(base.values), **dict(zip(distinct, rows, strict=True))}


def _without(row: Row, deleted: Deleted) -> Row:
    ids, edits = list(row.ids), row.edits
    for start, end in reversed(deleted):
        del ids[start:end]
        edits = tuple(edit.without(start, end) for edit in edits)
    return Row(ids, edits=edits)


def _joined(spans: list[Span]) -> Iterator[Span]:
    """Spans that touch, as one."""
    start, end = spans[0]
    for next_start, next_end in spans[1:]:
        if next_start > end:
            yield start, end
            start = next_start
        end = next_end
    yield start, end


def _but(stretches: Deleted, kept: Span) -> Iterator[Span]:
    for start, end in stretches:
        pieces = (start, min(end, kept[0])), (max(start, kept[1]), end)
        yield from ((a, b) for a, b in pieces if a < b)
