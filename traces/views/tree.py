"""A trace's relatives, nested for the template."""

from dataclasses import dataclass

from traces.services.lineage import Relative

# Deeper branches are listed at this depth: a phone has no more room to indent, nor a template to recurse.
MAX_DEPTH = 8


@dataclass(frozen=True)
class Branch:
    node: Relative
    children: list["Branch"]


def nest(relatives: list[Relative]) -> list[Branch]:
    """`relatives` are oldest first, so a parent comes before its children."""
    roots: list[Branch] = []
    places: dict[str | None, tuple[list[Branch], int]] = {}
    for relative in relatives:
        siblings, depth = places.get(relative.parent_id, (roots, 0))
        branch = Branch(relative, [])
        siblings.append(branch)
        places[relative.id] = (branch.children, depth + 1) if depth < MAX_DEPTH else (siblings, depth)
    return roots
