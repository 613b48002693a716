"""An owner's other studies of the same cases, such as those that "Run again with changes" made."""

from django.db.models import QuerySet
from msgspec import Struct

from traces.access.ownership import owned_by
from traces.access.viewers import Viewer
from traces.models import Study, Visibility

MOST_LISTED = 100


class Copy(Struct, frozen=True):
    id: str
    url: str
    title: str
    visibility: Visibility


def open_copies(viewer: Viewer, study: Study) -> QuerySet[Study]:
    """Those that are not private. What others made of the cases while they could read them is theirs."""
    same = Study.objects.filter(owned_by(viewer), case_table=study.case_table_id)
    return same.exclude(pk=study.pk).exclude(visibility=Visibility.PRIVATE)


def listed_copies(viewer: Viewer, study: Study) -> list[Copy]:
    """The newest first. Only the owner is told of any."""
    if not viewer.owns(study):
        return []
    copies = open_copies(viewer, study).only("title", "visibility").order_by("-created_at")[:MOST_LISTED]
    return [Copy(one.pk, one.get_absolute_url(), one.title, Visibility(one.visibility)) for one in copies]
