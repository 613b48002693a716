"""A trace's family: its parents, branches and fellow samples that the viewer may see."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from msgspec import Struct

from inference.format.trace import Info
from traces import storage
from traces.access.ownership import owned_by
from traces.access.viewers import Viewer
from traces.models import TraceRow, Visibility
from traces.render.facts import badges, facts

MAX_MEMBERS = 200
FIRST_CHARACTERS = 40
# Deeper branches are listed at this depth: a phone has no more room to indent, nor a template to recurse.
MAX_DEPTH = 8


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
    return Family(_nodes(members, row), is_cut)


def visible_members(viewer: Viewer, row: TraceRow) -> QuerySet[TraceRow]:
    """This trace, the public and the viewer's own members of its family, and what those came from."""
    family = TraceRow.objects.filter(family=row.family)
    is_public = Q(visibility=Visibility.PUBLIC, is_hidden=False)
    # Whoever made a child had its parent's link.
    sources = family.filter(owned_by(viewer)).values("parent")
    is_given = Q(pk__in=sources, visibility=Visibility.UNLISTED, is_hidden=False)
    return family.filter(Q(pk=row.pk) | is_public | owned_by(viewer) | is_given)


def newest_members(viewer: Viewer, row: TraceRow) -> tuple[list[TraceRow], bool]:
    """The newest visible members and this trace, oldest first, and whether any were left out."""
    others = list(visible_members(viewer, row).exclude(pk=row.pk).order_by("-created_at")[:MAX_MEMBERS])
    kept = [row, *others[: MAX_MEMBERS - 1]]
    return sorted(kept, key=lambda member: member.created_at), len(others) == MAX_MEMBERS


def _nodes(members: list[TraceRow], current: TraceRow) -> list[Relative]:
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


@dataclass(frozen=True)
class Member:
    node: Relative
    # From its parent, or with none in sight from the rest: "seed 8", "Ablated: head 9.9", "pythia-70m".
    differences: list[str]
    first_words: str
    has_own_title: bool


@dataclass(frozen=True)
class ShownFamily:
    members: list[Member]
    is_cut: bool

    @property
    def roots(self) -> list["Branch"]:
        return nest(self.members)


@dataclass(frozen=True)
class Sample:
    row: TraceRow
    name: str
    preview: storage.Preview | None
    can_cancel: bool


def shown_family(viewer: Viewer, row: TraceRow) -> ShownFamily | None:
    """None if there is no more to list than the trace and its fellow samples."""
    rows, is_cut = newest_members(viewer, row)
    if all(one == row or (row.batch and one.batch == row.batch) for one in rows):
        return None
    titles = {one.pk: one.title for one in rows}
    previews, infos = storage.load_previews(rows), storage.load_small_infos(rows)
    traits = {pk: _traits(info) for pk, info in infos.items()}
    shared = [trait for trait in traits.get(row.pk, []) if all(trait in other for other in traits.values())]
    members = []
    for node in _nodes(rows, row):
        parent = node.parent_id or ""
        differences = [trait for trait in traits.get(node.id, []) if trait not in traits.get(parent, shared)]
        if node.id in infos and parent in infos:
            differences += _other_changes(infos[node.id], infos[parent], node)
        words = _first_words(previews.get(node.id), node.step if node.token else None)
        members.append(Member(node, differences, words, node.title != titles.get(parent)))
    return ShownFamily(members, is_cut)


def samples_of(viewer: Viewer, row: TraceRow) -> list[Sample]:
    """The traces that were asked for together with this one, and itself. Empty if it is alone."""
    if not row.batch:
        return []
    rows = list(visible_members(viewer, row).filter(batch=row.batch).order_by("created_at"))
    previews, infos = storage.load_previews(rows), storage.load_small_infos(rows)
    samples = []
    for number, one in enumerate(rows, start=1):
        params = infos[one.pk].params if one.pk in infos else None
        name = f"Seed {params.seed}" if params else f"Sample {number}"
        samples.append(Sample(one, name, previews.get(one.pk), not one.is_finished and viewer.owns(one)))
    return samples if len(samples) > 1 else []


def _traits(info: Info) -> list[str]:
    # The page says "scored" itself.
    settings = [fact for fact in facts(info) if not fact.startswith("scored")]
    return settings + [badge.text for badge in badges(info)]


def _other_changes(info: Info, parent: Info, node: Relative) -> list[str]:
    changes = {
        "another prompt": info.prompt != parent.prompt and node.relation != "next turn",
        "no part edited": (parent.ablate or parent.edits) and not (info.ablate or info.edits),
    }
    return [name for name, holds in changes.items() if holds]


def _first_words(preview: storage.Preview | None, branched_at: int | None) -> str:
    """Of a branch, from its fork on."""
    steps = preview.steps[branched_at or 0 :] if preview else []
    text = " ".join("".join(token.text for token in steps if not token.special).split())
    return text if len(text) <= FIRST_CHARACTERS else f"{text[:FIRST_CHARACTERS].rsplit(' ', 1)[0]}…"


@dataclass(frozen=True)
class Branch:
    member: Member
    children: list["Branch"]


def nest(members: list[Member]) -> list[Branch]:
    """`members` are oldest first, so a parent comes before its children."""
    roots: list[Branch] = []
    places: dict[str | None, tuple[list[Branch], int]] = {}
    for member in members:
        siblings, depth = places.get(member.node.parent_id, (roots, 0))
        branch = Branch(member, [])
        siblings.append(branch)
        places[member.node.id] = (branch.children, depth + 1) if depth < MAX_DEPTH else (siblings, depth)
    return roots


def compare_url(a: TraceRow, b: TraceRow, studied: int | None = None, phrase_end: int | None = None) -> str:
    """With `studied`, the page is about the token of `a` at that position, or the phrase from it."""
    about = {} if studied is None else {"studied": studied}
    if studied is not None and phrase_end is not None:
        about["studied_count"] = phrase_end - studied
    return f"/compare/?{urlencode({'a': a.pk, 'b': b.pk} | about)}"
