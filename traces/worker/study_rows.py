"""Running one job of a study. Each batch of rows is stored as it ends, and other jobs may then go first."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import msgspec

from inference.format.parts import unpack
from inference.studies.definition import Cells, Definition
from inference.studies.rows import Row
from inference.studies.summary import Outcome
from traces.models import Job, Priority, Status, Study, StudyResult
from traces.models.text import storable
from traces.queue.studies import CaseRange
from traces.queue.wake import wake_worker
from traces.worker import endings
from traces.worker.attempt import Attempt, LostJob
from traces.worker.slices import SliceOver

# Takes the definition, a variant and numbered cases, and gives their rows in batches.
Measure = Callable[[Definition, int, list[tuple[int, Cells]]], Iterator[list[Row]]]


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
        self._range = msgspec.json.decode(bytes(job.payload or b""), type=CaseRange)

    def run(self, measure: Measure) -> None:
        """Raises `SliceOver` if the job went back in the queue."""
        study = Study.objects.unfinished().filter(pk=self._job.study_id).first()
        if study is None:
            self._attempt.write_one(self._job, _drop)
            raise LostJob
        if study.jobs.waiting().filter(model=self._job.model).exists():
            wake_worker(self._job.model)
        cases = self._cases_left(study)
        left = len(cases)
        self._attempt.start_clock(self._job)
        for rows in measure(
            unpack(bytes(study.definition), Definition, study.version), self._range.variant, cases
        ):
            left -= len(rows)
            is_paused = left > 0 and (self._should_stop() or self._do_others_wait())
            self._attempt.write_one(self._job, partial(_store, rows, is_last=not left, is_paused=is_paused))
            if is_paused:
                raise SliceOver
            # The time limit is for each batch.
            self._attempt.start_clock(self._job)

    def _cases_left(self, study: Study) -> list[tuple[int, Cells]]:
        within = (self._range.start, self._range.end - 1)
        done = study.results.filter(variant=self._range.variant, case__range=within).values("case")
        cases = study.cases.filter(index__range=within).exclude(index__in=done).order_by("index")
        return [(index, msgspec.json.decode(cells)) for index, cells in cases.values_list("index", "cells")]

    def _do_others_wait(self) -> bool:
        return Job.objects.waiting().for_models(self._serves).filter(priority__lt=Priority.STUDY).exists()


def _store(rows: list[Row], job: Job, *, is_last: bool, is_paused: bool) -> None:
    study = Study.objects.unfinished().select_for_update().defer("definition").filter(pk=job.study_id).first()
    if study is None:
        _drop(job)
        return
    results = StudyResult.objects.bulk_create(_result(study, row) for row in rows)
    study.rows_done += len(rows)
    study.stored_bytes += sum(len(result.row) for result in results)
    study.status = Status.DONE if study.rows_done == study.row_count else Status.RUNNING
    study.save(update_fields=["rows_done", "stored_bytes", "status"])
    if is_last:
        _drop(job)
        return
    # A job that gets on is not the cause of the crashes that it has met.
    Job.objects.filter(pk=job.pk).update(lapses=0)
    if is_paused:
        endings.requeue(job)


def _result(study: Study, row: Row) -> StudyResult:
    outcome = Outcome.of(row)._replace(top_token=row.top_token and storable(row.top_token))
    return StudyResult(study=study, row=msgspec.json.encode(row), **outcome._asdict())


def _drop(job: Job) -> None:
    Job.objects.filter(pk=job.pk).delete()
