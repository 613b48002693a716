"""Putting a study in the queue as many small jobs, and taking it out."""

import hashlib
from collections.abc import Collection, Iterable, Sequence

import msgspec
from django.db import transaction
from django.db.models import Q

from inference.format.parts import FORMAT_VERSION, pack
from inference.studies.definition import Cells, Definition
from inference.studies.order import portions
from inference.studies.rows import Row
from inference.studies.summary import Outcome
from traces.conf import site_catalog
from traces.jobs.queue import WRITE_BATCH, add_jobs, new_job
from traces.models import CaseTable, Job, Priority, Status, Study, StudyCase, StudyResult
from traces.models.text import storable
from traces.studies.describe import summary_of

# Cases in one job: enough to share an opening or a batch, and few enough that every worker gets some.
LABELLED_CASES, GENERATED_CASES, SERVED_CASES = 64, 16, 8
NOT_RETRYING = {"retrying_since": None, "retry_reason": ""}


class Portion(msgspec.Struct, frozen=True):
    """A study job's payload: one variant on some cases, in the order in which they are to run."""

    variant: int
    cases: list[int]


def queue_study(study: Study, definition: Definition, cases: Sequence[Cells], *, client: str) -> None:
    """Save a new study with its cases and jobs."""
    study.client = client
    with transaction.atomic():
        store_study(study, definition, cases)
        _queue_jobs(study, definition)


def store_study(study: Study, definition: Definition, cases: Sequence[Cells]) -> None:
    """Save a new study with its cases, and queue nothing."""
    aliases = _aliases(definition)
    study.definition, study.version = pack(definition, Definition), FORMAT_VERSION
    study.model_labels = list(dict.fromkeys(aliases))
    study.case_count, study.variant_count = len(cases), len(aliases)
    encoded = [msgspec.json.encode(cells) for cells in cases]
    study.stored_bytes = len(study.definition) + sum(map(len, encoded))
    digest = hashlib.sha256(b"".join(encoded)).hexdigest()
    with transaction.atomic():
        table, is_new = CaseTable.objects.select_for_update().get_or_create(pk=digest)
        if is_new:
            numbered = (StudyCase(table=table, index=at, cells=cells) for at, cells in enumerate(encoded))
            StudyCase.objects.bulk_create(numbered, WRITE_BATCH)
        study.case_table = table
        study.save(force_insert=True)


def store_rows(study: Study, rows: Iterable[Row]) -> None:
    """Add rows that the study does not have yet, and count them. Call it with the study's row locked."""
    results = StudyResult.objects.bulk_create((_result(study, row) for row in rows), WRITE_BATCH)
    study.rows_done += len(results)
    study.stored_bytes += sum(len(result.row) for result in results)
    study.save(update_fields=["rows_done", "stored_bytes"])
    if study.rows_done == study.row_count:
        # This stores the summary, so that the first reader need not wait for it.
        transaction.on_commit(lambda: summary_of(study), robust=True)


def resume_study(study: Study, definition: Definition) -> bool:
    """Queue the rows that a failed or cancelled study lacks. False if it is no longer either."""
    with transaction.atomic():
        stopped = Study.objects.filter(pk=study.pk, status__in=[Status.FAILED, Status.CANCELLED])
        if not stopped.update(status=Status.QUEUED, error_code="", error_message=""):
            return False
        if not _queue_jobs(study, definition, done=rows_done(study)):
            Study.objects.filter(pk=study.pk).update(status=Status.DONE)
        return True


def rows_done(study: Study) -> set[tuple[int, int]]:
    """The case and the variant of each row so far."""
    return set(study.results.values_list("case", "variant"))


def end_study(study_id: str, status: Status, **error: str) -> None:
    """End a study that has not ended, and drop its jobs. Its rows so far stay."""
    with transaction.atomic():
        Study.objects.unfinished().filter(pk=study_id).update(status=status, **NOT_RETRYING, **error)
        # A worker locks its job and then the study, so waiting for it could deadlock. It drops its own.
        free = (
            Job.objects.filter(study=study_id)
            .select_for_update(skip_locked=True)
            .values_list("pk", flat=True)
        )
        Job.objects.filter(pk__in=list(free)).delete()


def remove_study(study: Study) -> None:
    """A worker that is running it stops, and adds no more rows."""
    with transaction.atomic():
        # The jobs are locked before the study, as a worker does, so that the two cannot deadlock.
        jobs = Job.objects.filter(Q(study=study.pk) | Q(answer__in=study.answers.values("pk")))
        list(jobs.select_for_update().order_by("pk").values_list("pk"))
        Study.objects.filter(pk=study.pk).delete()


def _queue_jobs(study: Study, definition: Definition, done: Collection[tuple[int, int]] = ()) -> int:
    """Returns how many it took. A portion whose rows are all `done` needs none."""
    aliases = _aliases(definition)

    def most_for(alias: str) -> int:
        if site_catalog().is_behind_server(alias):
            return SERVED_CASES
        return LABELLED_CASES if definition.labels else GENERATED_CASES

    columns = {"study": study, "client": study.client, "priority": Priority.STUDY}
    jobs = [
        new_job("study", Portion(variant, missing), model=aliases[variant], **columns)
        for variant, cases in portions(aliases, study.case_count, most_for)
        if (missing := [case for case in cases if (case, variant) not in done])
    ]
    # Studies take turns with each other, whoever sent them.
    add_jobs(jobs, behind=Q(study=study))
    return len(jobs)


def _aliases(definition: Definition) -> list[str]:
    return [str(variant.params.model) for variant in definition.variants]


def _result(study: Study, row: Row) -> StudyResult:
    outcome = Outcome.of(row)._replace(
        expected=row.expected and storable(row.expected), top_token=row.top_token and storable(row.top_token)
    )
    return StudyResult(study=study, row=msgspec.json.encode(row), **outcome._asdict())
