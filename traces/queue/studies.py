"""Putting a study in the queue as many small jobs, and taking it out."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

import msgspec
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from inference.format.parts import FORMAT_VERSION, pack
from inference.studies.definition import Cells, Definition
from traces.conf import site_catalog
from traces.models import Job, Priority, Status, Study, StudyCase
from traces.models.text import searchable
from traces.queue.wake import wake_worker

# Cases in one job: enough to share an opening or a batch, and few enough that every worker gets some.
LABELLED_CASES, GENERATED_CASES, SERVED_CASES = 64, 16, 8
SEARCHED_CHARACTERS = 4000
WRITE_BATCH = 500


class CaseRange(msgspec.Struct, frozen=True):
    """A study job's payload: one variant on the cases from `start` up to `end`."""

    variant: int
    start: int
    end: int


def queue_study(study: Study, definition: Definition, cases: Sequence[Cells], *, client: str) -> None:
    """Save a new study with its cases and jobs."""
    aliases = [str(variant.params.model) for variant in definition.variants]
    study.definition, study.version, study.client = pack(definition, Definition), FORMAT_VERSION, client
    study.model_labels = list(dict.fromkeys(aliases))
    study.case_count, study.variant_count = len(cases), len(aliases)
    encoded = [msgspec.json.encode(cells) for cells in cases]
    study.stored_bytes = len(study.definition) + sum(map(len, encoded))
    with transaction.atomic():
        study.save(force_insert=True)
        for start in range(0, len(cases), WRITE_BATCH):
            StudyCase.objects.bulk_create(
                StudyCase(study=study, index=index, cells=encoded[index], search_text=_words(cells))
                for index, cells in enumerate(cases[start : start + WRITE_BATCH], start)
            )
        # Each further job's turn is a time limit later, as in `add_job`. So studies take turns.
        now, step = timezone.now(), timedelta(seconds=settings.HEATMAP_JOB_SECONDS)
        jobs = (
            Job(
                study=study,
                model=aliases[part.variant],
                client=client,
                priority=Priority.STUDY,
                turn=now + place * step,
                payload=msgspec.json.encode(part),
            )
            for place, part in enumerate(_ranges(aliases, len(cases), bool(definition.labels)))
        )
        Job.objects.bulk_create(jobs, WRITE_BATCH)
        for alias in study.model_labels:
            transaction.on_commit(partial(wake_worker, alias))


def end_study(study_id: str, status: Status, **error: str) -> None:
    """End a study that has not ended, and drop its jobs. Its rows so far stay."""
    with transaction.atomic():
        Study.objects.unfinished().filter(pk=study_id).update(status=status, **error)
        # A worker locks its job and then the study, so waiting for it could deadlock. It drops its own.
        free = (
            Job.objects.filter(study=study_id)
            .select_for_update(skip_locked=True)
            .values_list("pk", flat=True)
        )
        Job.objects.filter(pk__in=list(free)).delete()


def cancel_study(study: Study) -> None:
    end_study(study.pk, Status.CANCELLED)
    study.refresh_from_db()


def remove_study(study: Study) -> None:
    """It is ended first, so that no worker adds a row while the rest are deleted."""
    end_study(study.pk, Status.CANCELLED)
    Study.objects.filter(pk=study.pk).delete()


def _ranges(aliases: list[str], case_count: int, has_labels: bool) -> list[CaseRange]:
    """A model's jobs are together, so that it is loaded once. Its variants advance side by side."""
    ranges = []
    for alias in dict.fromkeys(aliases):
        size = LABELLED_CASES if has_labels else GENERATED_CASES
        size = SERVED_CASES if site_catalog().is_behind_server(alias) else size
        ranges += [
            CaseRange(variant, start, min(start + size, case_count))
            for start in range(0, case_count, size)
            for variant, own in enumerate(aliases)
            if own == alias
        ]
    return ranges


def _words(cells: Cells) -> str:
    return searchable(" ".join(cell[:SEARCHED_CHARACTERS] for cell in cells))
