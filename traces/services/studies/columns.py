"""Which of a study's columns a viewer gets. Its owner gets all, and others only those that it uses."""

from dataclasses import dataclass

from msgspec.structs import replace

from inference.studies.definition import PLACEHOLDER, Cells, Definition
from traces.models import Study
from traces.services.access.viewers import Viewer


@dataclass(frozen=True)
class Shown:
    """A study as if its cases had only the columns that one viewer gets. `places` are theirs in a case."""

    definition: Definition
    places: list[int] | None = None

    @classmethod
    def to(cls, viewer: Viewer, study: Study, definition: Definition) -> "Shown":
        places = _used(definition)
        if viewer.owns(study) or len(places) == len(definition.columns):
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
        return list(cells) if self.places is None else [cells[place] for place in self.places]


def unused_columns(definition: Definition) -> list[str]:
    used = _used(definition)
    return [name for place, name in enumerate(definition.columns) if place not in used]


def _used(definition: Definition) -> list[int]:
    return sorted(set(definition.placeholders.values()))


def _without_names(warning: str, columns: list[str]) -> str:
    """A stored warning may give any column as its example of a placeholder."""
    return PLACEHOLDER.sub(lambda found: "{{column}}" if found[1] in columns else found[0], warning)
