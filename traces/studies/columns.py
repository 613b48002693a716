"""Which of a study's columns a viewer gets. Its owner gets all, and others only those that it uses."""

from dataclasses import dataclass

from msgspec.structs import replace

from inference.studies.definition import PLACEHOLDER, Cells, Definition
from traces.access.viewers import Viewer
from traces.models import Study


@dataclass(frozen=True)
class Shown:
    """A study as if its cases had only the columns that one viewer gets. `places` are theirs in a case.

    Of a nested cell, such a viewer gets only the parts that the study's paths reach.
    """

    definition: Definition
    places: list[int] | None = None

    @classmethod
    def to(cls, viewer: Viewer, study: Study, definition: Definition) -> "Shown":
        places = definition.used_columns
        if viewer.owns(study) or (len(places) == len(definition.columns) and not definition.paths):
            return cls(definition)
        unused = unused_columns(definition)
        narrowed = replace(
            definition,
            columns=[definition.columns[place] for place in places],
            placeholders={name: places.index(place) for name, place in definition.placeholders.items()},
            warnings=[_without_names(warning, unused) for warning in definition.warnings],
        )
        return cls(narrowed, places)

    def cells(self, cells: Cells) -> list[str]:
        if self.places is None:
            return list(cells)
        return [self.definition.used_part(column, cells[place]) for column, place in enumerate(self.places)]


def unused_columns(definition: Definition) -> list[str]:
    used = definition.used_columns
    return [name for place, name in enumerate(definition.columns) if place not in used]


def _without_names(warning: str, columns: list[str]) -> str:
    """A stored warning may give any column as its example of a placeholder."""
    return PLACEHOLDER.sub(lambda found: "{{column}}" if found[1] in columns else found[0], warning)
