"""What a trace's page says of its relatives: each sample's text, and how each member of the tree differs."""

from dataclasses import dataclass

from inference.format.trace import Info
from traces import storage
from traces.models import TraceRow
from traces.rendering.facts import badges, facts
from traces.services.access.viewers import Viewer
from traces.services.lineage import Relative, as_relatives, newest_members, visible_members

FIRST_CHARACTERS = 40


@dataclass(frozen=True)
class Member:
    node: Relative
    # From its parent, or with none in sight from the rest: "seed 8", "Ablated: head 9.9", "pythia-70m".
    differences: list[str]
    first_words: str
    has_own_title: bool


@dataclass(frozen=True)
class Tree:
    members: list[Member]
    is_cut: bool


@dataclass(frozen=True)
class Sample:
    row: TraceRow
    name: str
    preview: storage.Preview | None
    can_cancel: bool


def tree_of(viewer: Viewer, row: TraceRow) -> Tree | None:
    """None if there is no more to list than the trace and its fellow samples."""
    rows, is_cut = newest_members(viewer, row)
    if all(one == row or (row.batch and one.batch == row.batch) for one in rows):
        return None
    titles = {one.pk: one.title for one in rows}
    previews, infos = storage.load_previews(rows), storage.load_small_infos(rows)
    traits = {pk: _traits(info) for pk, info in infos.items()}
    shared = [trait for trait in traits.get(row.pk, []) if all(trait in other for other in traits.values())]
    members = []
    for node in as_relatives(rows, row):
        parent = node.parent_id or ""
        differences = [trait for trait in traits.get(node.id, []) if trait not in traits.get(parent, shared)]
        if node.id in infos and parent in infos:
            differences += _other_changes(infos[node.id], infos[parent], node)
        words = _first_words(previews.get(node.id), node.step if node.token else None)
        members.append(Member(node, differences, words, node.title != titles.get(parent)))
    return Tree(members, is_cut)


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
    # The tree says "scored" itself.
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
