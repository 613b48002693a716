"""Running one job of a study. Each batch of rows is stored as it ends, and other jobs may then go first."""

import time
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from functools import partial

import msgspec
from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from inference.errors import HeatmapError
from inference.format.parts import unpack
from inference.studies.definition import Cells, Definition
from inference.studies.outages import TRANSIENT, pause_after
from inference.studies.rows import Row
from traces.jobs import retry
from traces.jobs.broker import wake_worker
from traces.jobs.lease import Attempt, LostJob
from traces.jobs.slices import SliceOver
from traces.models import Job, Priority, Status, Study
from traces.models.text import storable
from traces.studies.queue import NOT_RETRYING, Portion, store_rows

# Takes the definition, a variant and numbered cases, and gives their rows in batches.
Measure = Callable[[Definition, int, list[tuple[int, Cells]]], Iterator[list[Row]]]

WAKE_SECONDS = 0.25
# A study is accepted on an estimate of its size. It is stopped at this many times the limit.
OVERRUN = 2


class StudySlice:
    """Only the attempt that holds the job can write, and it does the cases that have no row yet.

    So after a crash or a pause every row is there exactly once.
    """

    def __init__(
        self,
        attempt: Attempt,
        job: Job,
        serves: Collection[str],
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._attempt, self._job, self._serves, self._should_stop = attempt, job, serves, should_stop
        self._portion = msgspec.json.decode(bytes(job.payload or b""), type=Portion)

    def run(self, measure: Measure) -> None:
        """Raises `SliceOver` if the job went back in the queue."""
        study = Study.objects.unfinished().filter(pk=self._job.study_id).first()
        if study is None:
            self._attempt.write_one(self._job, _drop)
            raise LostJob
        if study.jobs.waiting().filter(model=self._job.model).exists():
            wake_worker(self._job.model)
        if not (cases := self._cases_left(study)):
            # A job from before the study was resumed has done them.
            self._attempt.write_one(self._job, _drop)
            return
        if study.retrying_since is not None:
            # Another case goes first each time, in case the server fails on just one.
            first = self._job.attempt % len(cases)
            cases = cases[first:] + cases[:first]
        try:
            self._measure(measure, unpack(bytes(study.definition), Definition, study.version), cases)
        except HeatmapError as error:
            if error.code not in TRANSIENT:
                raise
            self._back_off(error)
            raise SliceOver from error

    def _measure(self, measure: Measure, definition: Definition, cases: list[tuple[int, Cells]]) -> None:
        left = len(cases)
        self._attempt.start_clock(self._job)
        for rows in measure(definition, self._portion.variant, cases):
            left -= len(rows)
            is_paused = left > 0 and (self._should_stop() or self._do_others_wait())
            self._attempt.write_one(self._job, partial(_store, rows, is_last=not left, is_paused=is_paused))
            if is_paused:
                raise SliceOver
            # The time limit is for each batch.
            self._attempt.start_clock(self._job)

    def _back_off(self, error: HeatmapError) -> None:
        """Wait, and put the job behind the study's others. Raises `error` once the patience is spent."""
        self._attempt.write_one(self._job, partial(_note_failure, error))
        since = Study.objects.filter(pk=self._job.study_id).values_list("retrying_since", flat=True).first()
        pause = pause_after(error, (timezone.now() - since).total_seconds() if since else 0)
        until = time.monotonic() + pause
        while time.monotonic() < until and not (self._should_stop() or self._do_others_wait()):
            self._attempt.start_clock(self._job)
            self._attempt.check(self._job)
            time.sleep(min(WAKE_SECONDS, pause))
        self._attempt.write_one(self._job, _put_last)

    def _cases_left(self, study: Study) -> list[tuple[int, Cells]]:
        own = list(self._portion.cases)
        done = study.results.filter(variant=self._portion.variant, case__in=own).values("case")
        stored = dict(study.cases.filter(index__in=own).exclude(index__in=done).values_list("index", "cells"))
        return [(index, msgspec.json.decode(stored[index])) for index in own if index in stored]

    def _do_others_wait(self) -> bool:
        return Job.objects.waiting().for_models(self._serves).filter(priority__lt=Priority.STUDY).exists()


def _store(rows: list[Row], job: Job, *, is_last: bool, is_paused: bool) -> None:
    study = Study.objects.unfinished().select_for_update().defer("definition").filter(pk=job.study_id).first()
    if study is None:
        _drop(job)
        return
    # A job that outlived the study's cancelling may have the same cases as one from its resuming.
    stored = set(study.results.filter(case__in=[row.case for row in rows]).values_list("case", "variant"))
    store_rows(study, (row for row in rows if (row.case, row.variant) not in stored))
    status = Status.DONE if study.rows_done == study.row_count else Status.RUNNING
    Study.objects.filter(pk=study.pk).update(status=status, **NOT_RETRYING)
    if (
        study.stored_bytes > (most := OVERRUN * settings.HEATMAP_MAX_STUDY_MB) * 2**20
        and status != Status.DONE
    ):
        message = f"This study has stored more than {most:g} MB. Split its cases into several studies."
        retry.fail(job, HeatmapError(message, code="study_too_large"))
        return
    if is_last:
        _drop(job)
        return
    # A job that gets on is not the cause of the crashes that it has met.
    Job.objects.filter(pk=job.pk).update(lapses=0)
    if is_paused:
        retry.requeue(job)


def _note_failure(error: HeatmapError, job: Job) -> None:
    study = Study.objects.unfinished().filter(pk=job.study_id)
    study.update(retry_reason=storable(error.message))
    study.filter(retrying_since=None).update(retrying_since=timezone.now())


def _put_last(job: Job) -> None:
    last = Job.objects.filter(study=job.study_id).aggregate(turn=Max("turn"))["turn"]
    Job.objects.filter(pk=job.pk).update(turn=last + timedelta(microseconds=1))
    retry.requeue(job)


def _drop(job: Job) -> None:
    Job.objects.filter(pk=job.pk).delete()
