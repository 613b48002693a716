"""A trace's tree of parents, branches and fellow samples, limited to those that the viewer may see."""

from django.db.models import Q
from msgspec import Struct

from traces.models import TraceRow, Visibility
from traces.services.access.ownership import owned_by
from traces.services.access.viewers import Viewer

MAX_RELATIVES = 200


class Relative(Struct, frozen=True):
    """`relation` is branch, rerun, score or sample. `parent_id` is null if the parent is not shown."""

    id: str
    url: str
    title: str
    parent_id: str | None
    step: int | None
    token: str | None
    relation: str | None
    is_current: bool


def relatives_of(viewer: Viewer, row: TraceRow) -> list[Relative]:
    """Oldest first: this trace, the public and the viewer's own relatives, and what those came from."""
    family = TraceRow.objects.filter(family=row.family)
    is_public = Q(visibility=Visibility.PUBLIC, is_hidden=False)
    # Whoever made a child had its parent's link.
    sources = family.filter(owned_by(viewer)).values("parent")
    is_given = Q(pk__in=sources, visibility=Visibility.UNLISTED, is_hidden=False)
    shown = family.filter(is_public | owned_by(viewer) | is_given).order_by("created_at")
    members = {member.pk: member for member in shown[:MAX_RELATIVES]} | {row.pk: row}
    return [
        Relative(
            id=member.pk,
            url=member.get_absolute_url(),
            title=member.title,
            parent_id=member.parent_id if member.parent_id in members else None,
            step=member.parent_step,
            token=member.branch_token if member.relation == "branch" else None,
            relation=member.relation or ("sample" if member.batch else None),
            is_current=member.pk == row.pk,
        )
        for member in sorted(members.values(), key=lambda member: member.created_at)
    ]
