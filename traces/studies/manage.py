"""Changing, deleting, cancelling and resuming a study, which only its owner may do."""

from django.db import transaction
from django.utils import timezone

from inference.errors import Unsupported
from inference.fields import Data, by_name, without
from inference.studies.cases import Cases
from traces.access import limits, servers
from traces.access.lookup import get_own
from traces.access.sharing import CHANGE_INPUT, CLOSE_COPIES, change_sharing, closes_copies
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.errors import Conflict, NotFound
from traces.models import Status, Study, TraceRow, Visibility
from traces.studies.describe import definition_of, open_copies
from traces.studies.queue import end_study, remove_study, resume_study, rows_done
from traces.studies.results import cases_of
from traces.studies.submit import check_cost

STUDY_CHANGE_INPUT = CHANGE_INPUT | by_name(CLOSE_COPIES)


@transaction.atomic
def change(viewer: Viewer, study_id: str, data: Data) -> Study:
    """A study that is made private takes along the traces that its owner opened its rows as."""
    study = change_sharing(Study, viewer, study_id, without(data, ["close_copies"]))
    closed = [study] if data.get("visibility") == Visibility.PRIVATE else []
    if closes_copies(study, data):
        closed += open_copies(viewer, study).only("manage_key_hash")
    for one in closed:
        Study.objects.filter(pk=one.pk).update(visibility=Visibility.PRIVATE)
        own = TraceRow.objects.filter(study_row__study=one, manage_key_hash=one.manage_key_hash)
        own.update(visibility=Visibility.PRIVATE)
    return study


def delete(viewer: Viewer, study_id: str) -> None:
    """The traces that its rows were opened as stay."""
    remove_study(get_own(Study, viewer, study_id))


def cancel(viewer: Viewer, study_id: str) -> Study:
    """Stop a study and keep its rows so far. Cancelling twice is no error."""
    study = get_own(Study, viewer, study_id)
    if study.status in (Status.DONE, Status.FAILED):
        raise Conflict(f"This study has already ended: its status is {study.status}.", code="already_ended")
    end_study(study.pk, Status.CANCELLED)
    try:
        study.refresh_from_db()
    except Study.DoesNotExist as error:
        raise NotFound("This study has just been deleted.") from error
    return study


def resume(viewer: Viewer, study_id: str) -> Study:
    """Run the rows that a failed or cancelled study lacks. Resuming twice is no error."""
    study = get_own(Study, viewer, study_id)
    if study.status == Status.DONE:
        raise Conflict("This study is done, so it has no rows left to run.", code="already_ended")
    if not study.is_finished:
        return study
    definition, done = definition_of(study), rows_done(study)
    for index, variant in enumerate(definition.variants):
        if all((case, index) in done for case in range(study.case_count)):
            continue
        if variant.params.model not in site_catalog().entries:
            message = f"This site no longer has the model {variant.params.model}, so the study cannot go on."
            raise Unsupported(message)
        servers.require_access(viewer, site_catalog().get(variant.params.model))
    if study.is_imported:
        cells = list(cases_of(study))
        check_cost(
            viewer, definition, Cases(definition.columns, cells, [f"Case {n + 1}" for n in range(len(cells))])
        )
    # All its rows were counted against the daily caps when it was made, and that count lasts a day.
    is_recent = (timezone.now() - study.created_at).total_seconds() < servers.DAY_SECONDS
    is_counted = is_recent and not study.is_imported
    costs = {} if is_counted else servers.study_costs(definition, list(cases_of(study)), done)
    with limits.admit(viewer, queues=Study):
        if resume_study(study, definition):
            servers.spend(costs)
    return get_own(Study, viewer, study_id)
