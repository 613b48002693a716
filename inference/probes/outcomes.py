"""Outcomes on a local model: keep the text before a step, and sample the rest many times.

A draw depends only on the seed, the step and the text so far. So a sample that follows the trace up to a
later step is also that step's sample, and is not drawn again.
"""

from dataclasses import replace

from inference.decoding.forking import Continuation, sample
from inference.format.reply import last_turn, reply_in
from inference.network.model import LoadedModel, Row
from inference.probes.replayer import Replayer
from inference.questions.outcomes import BATCH_SAMPLES, Outcomes, OutcomesQuestion
from inference.requests import Sample

# For the keys and values of a batch.
BATCH_CACHE_BYTES = 512 * 2**20


def outcomes(replayer: Replayer, question: OutcomesQuestion) -> Outcomes:
    # A pattern that is too slow fails here, before the sampling.
    question.own_answer()
    model, progress, ids = replayer.model, replayer.progress, question.sequence.ids
    start, seeds, edits = question.prompt_length, question.seeds, replayer.edits()
    prefix = replayer.prefix(Row(ids[: start + question.steps[-1]], edits=edits))
    prompt_end = last_turn(model.spec.encoder.vocabulary.tokens(ids[:start]))

    def draw(place: int, cells: list[int], row: Row, batch_bytes: int) -> None:
        step, params = question.steps[place], replace(question.params, max_new_tokens=question.lengths[place])
        batch: list[Continuation] = []
        for cell in cells:
            replayer.check_cancelled()
            batch.append(Continuation(model.spec, params, row.ids, start, seeds[cell % len(seeds)]))

        def show() -> None:
            room = params.max_new_tokens - step
            drawn = sum(1 if one.is_over else (len(one.steps) - step) / room for one in batch)
            progress.on_step((len(progress.samples) + drawn) / question.cells)

        with model.prefixes.reserve(batch_bytes):
            sample(model, row, params, batch, replayer.check_cancelled, show)
        for cell, one in zip(cells, batch, strict=True):
            found = Sample(one.text, reply_in(one.steps, prompt_end, stops=params.stop).text)
            for later in _served_by(one, place, question):
                progress.samples[later * len(seeds) + cell % len(seeds)] = found

    for place, step in enumerate(question.steps):
        row = Row(ids[: start + step], edits=edits, prefix=prefix and prefix.first(start + step))
        own_bytes = _sample_bytes(model, len(row.ids), question.lengths[place] - step)
        size = max(1, min(BATCH_SAMPLES, BATCH_CACHE_BYTES // own_bytes))
        cells = range(place * len(seeds), (place + 1) * len(seeds))
        while waiting := [cell for cell in cells if cell not in progress.samples][:size]:
            draw(place, waiting, row, own_bytes * len(waiting))
            if len(progress.samples) < question.cells:
                progress.on_batch(len(progress.samples) / question.cells)
    return question.counted(progress.samples)


def _sample_bytes(model: LoadedModel, kept: int, room: int) -> int:
    """Only the fused decoder holds the kept text once for all samples."""
    tokens = room + kept * (model.decoder_name == "stock")
    return max(1, tokens * model.architecture.cache_bytes_per_token)


def _served_by(one: Continuation, place: int, question: OutcomesQuestion) -> list[int]:
    """The places in `steps` from which this sample's seed gives this very sample."""
    ids, start = question.sequence.ids, question.prompt_length
    return [place] + [
        later
        for later, step in enumerate(question.steps)
        if later > place
        and question.lengths[later] == question.lengths[place]
        and one.ids[start : start + step] == ids[start : start + step]
    ]
