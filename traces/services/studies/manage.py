"""Changing, deleting and cancelling a study, which only its owner may do."""

from django.db import transaction
from django.db.models import QuerySet

from inference.fields import Data
from traces import queue
from traces.models import Status, Study, TraceRow, Visibility
from traces.services.access.lookup import get_own
from traces.services.access.viewers import Viewer
from traces.services.errors import Conflict, NotFound
from traces.services.manage import change_sharing


@transaction.atomic
def change(viewer: Viewer, study_id: str, data: Data) -> Study:
    """A study that is made private takes along the traces that its owner opened its rows as."""
    study = change_sharing(Study, viewer, study_id, data)
    if data.get("visibility") == Visibility.PRIVATE:
        own = TraceRow.objects.filter(study_row__study=study, manage_key_hash=study.manage_key_hash)
        own.update(visibility=Visibility.PRIVATE)
    return study


@transaction.atomic
def set_hidden(studies: QuerySet[Study], is_hidden: bool) -> int:
    """For the operator. The traces that their rows were opened as go along, since they repeat the text."""
    changed = studies.exclude(is_hidden=is_hidden)
    TraceRow.objects.filter(study_row__study__in=changed).update(is_hidden=is_hidden)
    return studies.update(is_hidden=is_hidden)


def delete(viewer: Viewer, study_id: str) -> None:
    remove(get_own(Study, viewer, study_id))


def remove(study: Study) -> None:
    """Delete with no check of ownership. The traces that its rows were opened as stay."""
    queue.remove_study(study)


def cancel(viewer: Viewer, study_id: str) -> Study:
    """Stop a study and keep its rows so far. Cancelling twice is no error."""
    study = get_own(Study, viewer, study_id)
    if study.status in (Status.DONE, Status.FAILED):
        raise Conflict(f"This study has already ended: its status is {study.status}.", code="already_ended")
    try:
        queue.cancel_study(study)
    except Study.DoesNotExist as error:
        raise NotFound("This study has just been deleted.") from error
    return study
