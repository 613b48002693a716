"""A trace's tree of parents, branches and fellow samples, limited to those that the viewer may see."""

from django.db.models import Q, QuerySet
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


class Family(Struct, frozen=True):
    """`nodes` are oldest first. With `is_cut`, older relatives than these were left out."""

    nodes: list[Relative]
    is_cut: bool = False


def family_of(viewer: Viewer, row: TraceRow) -> Family:
    members, is_cut = newest_members(viewer, row)
    return Family(as_relatives(members, row), is_cut)


def visible_members(viewer: Viewer, row: TraceRow) -> QuerySet[TraceRow]:
    """This trace, the public and the viewer's own relatives, and what those came from."""
    family = TraceRow.objects.filter(family=row.family)
    is_public = Q(visibility=Visibility.PUBLIC, is_hidden=False)
    # Whoever made a child had its parent's link.
    sources = family.filter(owned_by(viewer)).values("parent")
    is_given = Q(pk__in=sources, visibility=Visibility.UNLISTED, is_hidden=False)
    return family.filter(Q(pk=row.pk) | is_public | owned_by(viewer) | is_given)


def newest_members(viewer: Viewer, row: TraceRow) -> tuple[list[TraceRow], bool]:
    """The newest visible members and this trace, oldest first, and whether any were left out."""
    others = list(visible_members(viewer, row).exclude(pk=row.pk).order_by("-created_at")[:MAX_RELATIVES])
    kept = [row, *others[: MAX_RELATIVES - 1]]
    return sorted(kept, key=lambda member: member.created_at), len(others) == MAX_RELATIVES


def as_relatives(members: list[TraceRow], current: TraceRow) -> list[Relative]:
    ids = {member.pk for member in members}
    return [
        Relative(
            id=member.pk,
            url=member.get_absolute_url(),
            title=member.title,
            parent_id=member.parent_id if member.parent_id in ids else None,
            step=member.parent_step,
            token=member.branch_token if member.relation == "branch" else None,
            relation=member.relation or ("sample" if member.batch else None),
            is_current=member.pk == current.pk,
        )
        for member in members
    ]


def original_of(viewer: Viewer, row: TraceRow) -> TraceRow | None:
    """The trace that this one's text began as, if it still exists and the viewer may know its id."""
    if not _varies_its_parent(row.relation):
        return None
    family = TraceRow.objects.filter(family=row.family).values_list("pk", "parent", "relation")
    parents = {pk: parent for pk, parent, relation in family if _varies_its_parent(relation)}
    first: str | None = row.pk
    while first in parents:
        first = parents.pop(first)
    return visible_members(viewer, row).filter(pk=first).first() if first else None


def _varies_its_parent(relation: str) -> bool:
    """The next turn of a conversation is a new text, and so an original itself."""
    return relation not in ("", "next turn")
