"""A trace's relatives, nested for the template."""

from dataclasses import dataclass

from traces.services.relatives import Member

# Deeper branches are listed at this depth: a phone has no more room to indent, nor a template to recurse.
MAX_DEPTH = 8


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
