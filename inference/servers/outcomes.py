"""Outcomes on a server: one call for each sample."""

import time
from collections.abc import Callable
from dataclasses import replace

import msgspec

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError
from inference.format.reply import reply_of
from inference.format.trace import Trace
from inference.questions.outcomes import Outcomes, OutcomesQuestion
from inference.requests import Decoded, Request, Sample, SweepProgress
from inference.servers import generation
from inference.servers.deriving import resample_request
from inference.servers.outages import TRANSIENT, pause_after

# A sample that ends in one of these ways has no answer, and the others go on.
NO_ANSWER = ("server_filtered", "server_no_logprobs")
WAKE_SECONDS = 0.25


def step_requests(entry: CatalogEntry, trace: Trace, question: OutcomesQuestion) -> list[Request]:
    """The first sample's request from each step. A step that this server cannot go on from is refused."""
    settings = {"temperature": question.params.temperature, "seed": question.seeds[0]}
    return [resample_request(trace, entry, step, settings) for step in question.steps]


def served_outcomes(
    entry: CatalogEntry,
    trace: Trace,
    question: OutcomesQuestion,
    progress: SweepProgress,
    *,
    silence_seconds: float,
    checkpoint: Callable[[], None] = lambda: None,
) -> Outcomes:
    """`checkpoint` is called often, and cancels by raising. `progress.on_batch` follows each sample."""

    def is_stopped() -> bool:
        checkpoint()
        return False

    def draw(request: Request) -> Sample:
        text = reply = ""
        try:
            for event in generation.run(
                entry, request, silence_seconds=silence_seconds, is_stopped=is_stopped
            ):
                if isinstance(event, Decoded):
                    text, reply = event.trace.info.text, reply_of(event.trace).text
        except HeatmapError as error:
            if error.code not in NO_ANSWER:
                raise
            reply = ""
        return Sample(text, reply)

    def draw_patiently(request: Request) -> Sample:
        """Once a sample has been paid for, it is worth waiting for a server that is failing."""
        started = time.monotonic()
        while True:
            try:
                return draw(request)
            except HeatmapError as error:
                if error.code not in TRANSIENT or not progress.samples:
                    raise
                until = time.monotonic() + pause_after(error, time.monotonic() - started)
            while (left := until - time.monotonic()) > 0:
                checkpoint()
                time.sleep(min(WAKE_SECONDS, left))

    # A pattern that is too slow fails here, before anything is paid for.
    question.own_answer()
    for place, first in enumerate(step_requests(entry, trace, question)):
        for cell, seed in enumerate(question.seeds, place * question.samples):
            if cell not in progress.samples:
                request = msgspec.structs.replace(first, params=replace(first.params, seed=seed))
                progress.samples[cell] = draw_patiently(request)
                progress.on_batch(len(progress.samples) / question.cells)
    return question.counted(progress.samples)
