"""The handlers of a study's jobs: those that make its rows, and those that measure over them."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import msgspec
from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError
from inference.format.model_size import HALF_PRECISIONS
from inference.format.parts import pack, unpack
from inference.requests import CacheScope, SweepProgress
from inference.servers.outages import TRANSIENT, pause_after
from inference.studies.definition import Cells, Definition, texts_in
from inference.studies.divergence import DivergenceWork
from inference.studies.means import Mean
from inference.studies.neuron import NeuronSearch
from inference.studies.rows import Row
from inference.studies.served import served_rows
from traces.access.servers import BYTES_PER_TOKEN
from traces.conf import site_limits
from traces.errors import NotFound
from traces.jobs import retry
from traces.jobs.answers import AnswerHandler, Payload
from traces.jobs.broker import wake_worker
from traces.jobs.costs import PASS
from traces.jobs.kinds import Handler
from traces.jobs.runner import Run
from traces.models import Job, Priority, Status, Study
from traces.models.text import storable
from traces.studies.describe import definition_of
from traces.studies.queue import NOT_RETRYING, Portion, end_study, store_rows
from traces.studies.results import variant_rows

if TYPE_CHECKING:
    from inference.loading import ModelPool
    from inference.network.model import CancelCheck
    from traces.jobs.local_runner import LocalRunner

# Takes the definition, a variant and numbered cases, and gives their rows in batches.
Measure = Callable[[Definition, int, list[tuple[int, Cells]]], Iterator[list[Row]]]

WAKE_SECONDS = 0.25
# A study is accepted on an estimate of its size. It is stopped at this many times the limit.
OVERRUN = 2
# A study pauses for every job but those of other studies.
PAUSES_FOR = Priority.EXAMPLE


class StudyHandler(Handler):
    """Each batch of rows is stored as it ends, and other jobs may then go first.

    A job does the cases that have no row yet, so after a crash or a pause every row is there exactly once.
    """

    payload_type = Portion

    def run_locally(self, run: Run, runner: "LocalRunner") -> None:
        from inference.studies.running import run_rows

        model = runner.load(run)

        def measure(
            definition: Definition, variant: int, cases: list[tuple[int, Cells]]
        ) -> Iterator[list[Row]]:
            if (dtype := str(model.dtype).removeprefix("torch.")) in HALF_PRECISIONS:
                run.save(partial(_note_precision, run.job, variant, dtype))
            checkpoint = runner.checkpoint(run, _row_cost(definition, variant, cases), run.check)
            return run_rows(model, definition, variant, cases, site_limits(), checkpoint=checkpoint)

        _make_rows(run, measure)

    def run_on_server(self, run: Run, entry: CatalogEntry) -> None:
        seconds = settings.HEATMAP_SERVER_SECONDS
        _make_rows(run, partial(served_rows, entry, silence_seconds=seconds, checkpoint=run.check))

    def on_claim(self, jobs: Sequence[Job], stage: str) -> None:
        studies = Study.objects.filter(pk__in=[job.study_id for job in jobs])
        studies.filter(status=Status.QUEUED).update(status=Status.RUNNING)

    def on_failure(self, job: Job, error: HeatmapError) -> None:
        end_study(str(job.study_id), Status.FAILED, **retry.error_columns(error))


class MeanHandler(AnswerHandler):
    payload_type = Payload[Mean]

    def compute(
        self,
        work: Mean,
        pool: "ModelPool",
        checkpoint: "CancelCheck",
        progress: SweepProgress,
        scope: CacheScope,
    ) -> object:
        from inference.studies.averaging import average

        return average(work, pool, site_limits(), checkpoint, progress)


class DivergenceHandler(AnswerHandler):
    payload_type = Payload[DivergenceWork]

    def compute(
        self,
        work: DivergenceWork,
        pool: "ModelPool",
        checkpoint: "CancelCheck",
        progress: SweepProgress,
        scope: CacheScope,
    ) -> object:
        from inference.studies.diverging import study_divergence

        study = _existing(work.study)
        definition, rows = definition_of(study), variant_rows(study, work.a, progress.answered)
        return study_divergence(
            work, definition, rows, study.case_count, pool, site_limits(), checkpoint, progress
        )


class NeuronHandler(AnswerHandler):
    payload_type = Payload[NeuronSearch]

    def compute(
        self,
        work: NeuronSearch,
        pool: "ModelPool",
        checkpoint: "CancelCheck",
        progress: SweepProgress,
        scope: CacheScope,
    ) -> object:
        from inference.studies.neuron_search import study_neuron

        study = _existing(work.study)
        definition, rows = definition_of(study), variant_rows(study, work.query.variant, progress.answered)
        return study_neuron(
            work, definition, rows, study.case_count, pool, site_limits(), checkpoint, progress
        )


def _existing(study_id: str) -> Study:
    if (study := Study.objects.filter(pk=study_id).first()) is None:
        raise NotFound("This study has just been deleted.")
    return study


def _make_rows(run: Run, measure: Measure) -> None:
    job, portion = run.job, run.handler.payload(run.job)
    study = Study.objects.unfinished().filter(pk=job.study_id).first()
    if study is None:
        run.lease.write_one(job, Job.objects.filter(pk=job.pk).delete)
        return
    if study.jobs.waiting().filter(model=job.model).exists():
        wake_worker(job.model)
    if not (cases := _cases_left(study, portion)):
        # A job from before the study was resumed has done them.
        run.finish()
        return
    if study.retrying_since is not None:
        # Another case goes first each time, in case the server fails on just one.
        first = job.attempt % len(cases)
        cases = cases[first:] + cases[:first]
    left, definition = len(cases), unpack(bytes(study.definition), Definition, study.version)
    run.start_clock()
    try:
        for rows in measure(definition, portion.variant, cases):
            left -= len(rows)
            store = partial(_store, job, rows)
            if not left:
                run.finish(store)
            elif run.should_pause(PAUSES_FOR):
                run.pause(store)
            else:
                run.save(store)
    except HeatmapError as error:
        if error.code not in TRANSIENT:
            raise
        _back_off(run, error)
    run.lap("generate")


def _row_cost(definition: Definition, variant: int, cases: list[tuple[int, Cells]]) -> int:
    """About that of the longest row. A study pauses between rows, so only a long one needs interrupting."""
    params = definition.variants[variant].params
    filled = max(sum(len(cells[column]) for column in definition.used_columns) for _, cells in cases)
    drawn = 0 if definition.labels or params.is_scoring else params.max_new_tokens
    return (filled + sum(len(text) for _, text in texts_in(params))) // BYTES_PER_TOKEN + PASS * drawn


def _note_precision(job: Job, variant: int, dtype: str) -> None:
    for study in Study.objects.select_for_update().filter(pk=job.study_id):
        study.definition = pack(definition_of(study).computed_in(dtype, [variant]), Definition)
        study.save(update_fields=["definition"])


def _cases_left(study: Study, portion: Portion) -> list[tuple[int, Cells]]:
    own = portion.cases
    done = study.results.filter(variant=portion.variant, case__in=own).values("case")
    stored = dict(study.cases.filter(index__in=own).exclude(index__in=done).values_list("index", "cells"))
    return [(index, msgspec.json.decode(stored[index])) for index in own if index in stored]


def _store(job: Job, rows: list[Row]) -> None:
    study = Study.objects.unfinished().select_for_update().defer("definition").filter(pk=job.study_id).first()
    if study is None:
        Job.objects.filter(pk=job.pk).delete()
        return
    # A job that outlived the study's cancelling may have the same cases as one from its resuming.
    stored = set(study.results.filter(case__in=[row.case for row in rows]).values_list("case", "variant"))
    store_rows(study, (row for row in rows if (row.case, row.variant) not in stored))
    status = Status.DONE if study.rows_done == study.row_count else Status.RUNNING
    Study.objects.filter(pk=study.pk).update(status=status, **NOT_RETRYING)
    # A job that gets on is not the cause of the crashes that it has met.
    Job.objects.filter(pk=job.pk).update(lapses=0)
    most = OVERRUN * settings.HEATMAP_MAX_STUDY_MB
    if study.stored_bytes > most * 2**20 and status != Status.DONE:
        message = f"This study has stored more than {most:g} MB. Split its cases into several studies."
        retry.fail(job, HeatmapError(message, code="study_too_large"))


def _back_off(run: Run, error: HeatmapError) -> NoReturn:
    """Wait, and put the job behind the study's others. Raises `error` once the patience is spent."""
    study = Study.objects.unfinished().filter(pk=run.job.study_id)

    def note_failure() -> None:
        study.update(retry_reason=storable(error.message))
        study.filter(retrying_since=None).update(retrying_since=timezone.now())

    run.save(note_failure)
    since = study.values_list("retrying_since", flat=True).first()
    pause = pause_after(error, (timezone.now() - since).total_seconds() if since else 0)
    until = time.monotonic() + pause
    while time.monotonic() < until and not run.should_pause(PAUSES_FOR):
        run.start_clock()
        run.check()
        time.sleep(min(WAKE_SECONDS, pause))
    last = Job.objects.filter(study=run.job.study_id).aggregate(turn=Max("turn", default=run.job.turn))[
        "turn"
    ]
    run.pause(turn=last + timedelta(microseconds=1))
