"""A study as the API and the pages are told of it. None of this needs a worker."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from django.db import DatabaseError, transaction
from django.db.models import F, QuerySet
from msgspec import Struct

from inference.format.parts import unpack
from inference.studies.definition import Definition
from inference.studies.means import cannot_average
from inference.studies.summary import Outcome, StudySummary, summarize_outcomes
from traces.access.lookup import get_visible
from traces.access.ownership import owned_by
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.jobs import heartbeat
from traces.jobs.heartbeat import loading_stage
from traces.models import Stage, Status, StoredSummary, Study, Visibility
from traces.render.study_finding import finding
from traces.studies.columns import Shown
from traces.trace.describe import Failure

NEEDS_LOCAL_MODEL = (
    "Mean attribution and patching need a local model: a server does not show a model's insides."
)
LISTED_COPIES = 100


class Copy(Struct, frozen=True):
    id: str
    url: str
    title: str
    visibility: Visibility


class Recipe(Struct, frozen=True):
    """It can be posted back as it is, with `cases` or `cases_from`."""

    variants: list[dict[str, Any]]
    labels: dict[str, list[str]] | None
    expected: str | None
    answer: str | None = None
    match: str | None = None


class StudyDetail(StudySummary, frozen=True):
    """The numbers are those of the rows so far. `progress` is the share of the rows that are done.

    `cannot_average` says why mean attribution and mean patching cannot be asked for, or is null.
    `retrying` is a server's last failure while the study waits to try it again. Only the owner is given
    the `columns` that the study does not use, and `open_copies`: their other studies of the same cases
    that are not private.
    """

    id: str
    url: str
    title: str
    description: str
    visibility: Visibility
    is_owner: bool
    is_hidden: bool
    created_at: datetime
    status: Status
    stage: Stage | None
    progress: float
    worker_available: bool
    error: Failure | None
    case_count: int
    row_count: int
    rows_done: int
    columns: list[str]
    definition: Recipe
    warnings: list[str]
    cannot_average: str | None
    retrying: str | None
    open_copies: list[Copy]


def get_study(viewer: Viewer, study_id: str) -> Study:
    return get_visible(Study, viewer, study_id)


def definition_of(study: Study) -> Definition:
    definition: Definition = unpack(bytes(study.definition), Definition, study.version)
    return definition


def shown_to(viewer: Viewer, study: Study) -> Shown:
    return Shown.to(viewer, study, definition_of(study))


def summary_of(study: Study) -> StudySummary:
    """It takes all of a study's rows to work out, so it is stored until another is added."""
    stored = StoredSummary.objects.filter(study=study, rows_done=study.rows_done).first()
    if stored is not None:
        return msgspec.msgpack.decode(stored.summary, type=StudySummary)
    outcomes = study.results.order_by("case", "variant").values_list(*Outcome._fields)
    summary = summarize_outcomes(definition_of(study), map(Outcome._make, outcomes))
    rows_done = sum(variant.rows for variant in summary.variants)
    # It is still shown if the disk is full, or the study has just been deleted.
    with suppress(DatabaseError), transaction.atomic():
        headline, packed = finding(summary).headline.encode(), msgspec.msgpack.encode(summary)
        StoredSummary(study=study, rows_done=rows_done, headline=headline, summary=packed).save()
    return summary


def headlines_of(studies: Iterable[Study]) -> dict[str, str]:
    """The finding of each study that is done, by id, in one query."""
    done = [study for study in studies if study.status == Status.DONE]
    current = StoredSummary.objects.filter(study__in=done, rows_done=F("study__rows_done"))
    stored = {pk: bytes(headline).decode() for pk, headline in current.values_list("study", "headline")}
    return {study.pk: stored.get(study.pk) or finding(summary_of(study)).headline for study in done}


def detail_of(viewer: Viewer, study: Study) -> StudyDetail:
    """The rows are read after the study was, so they are never behind its status."""
    definition, summary = shown_to(viewer, study).definition, summary_of(study)
    rows_done = sum(variant.rows for variant in summary.variants)
    is_all_served = all(map(site_catalog().is_behind_server, study.model_labels))
    return StudyDetail(
        variants=summary.variants,
        comparisons=summary.comparisons,
        margin_edges=summary.margin_edges,
        id=study.pk,
        url=study.get_absolute_url(),
        title=study.title,
        description=study.description,
        visibility=Visibility(study.visibility),
        is_owner=viewer.owns(study),
        is_hidden=study.is_hidden,
        created_at=study.created_at,
        status=Status(study.status),
        stage=_stage(study),
        progress=rows_done / study.row_count,
        worker_available=all(map(heartbeat.worker_available, study.model_labels)),
        error=Failure(study.error_code, study.error_message) if study.error_code else None,
        case_count=study.case_count,
        row_count=study.row_count,
        rows_done=rows_done,
        columns=definition.columns,
        definition=Recipe(**definition.as_request()),
        warnings=definition.warnings,
        cannot_average=cannot_average(definition) or (NEEDS_LOCAL_MODEL if is_all_served else None),
        retrying=study.retry_reason or None,
        open_copies=_listed_copies(viewer, study),
    )


def open_copies(viewer: Viewer, study: Study) -> QuerySet[Study]:
    """The viewer's other studies of the same cases that are not private, as "Run again with changes" makes.

    What others made of the cases while they could read them is theirs.
    """
    same = Study.objects.filter(owned_by(viewer), case_table=study.case_table_id)
    return same.exclude(pk=study.pk).exclude(visibility=Visibility.PRIVATE)


def _listed_copies(viewer: Viewer, study: Study) -> list[Copy]:
    """The newest first. Only the owner is told of any."""
    if not viewer.owns(study):
        return []
    copies = open_copies(viewer, study).only("title", "visibility").order_by("-created_at")[:LISTED_COPIES]
    return [Copy(one.pk, one.get_absolute_url(), one.title, Visibility(one.visibility)) for one in copies]


def _stage(study: Study) -> Stage | None:
    if study.is_finished:
        return None
    waiting_or_running = Stage.QUEUED if study.status == Status.QUEUED else Stage.GENERATING
    return loading_stage(*study.model_labels) or waiting_or_running
