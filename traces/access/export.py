"""What all kinds share in the account export, a ZIP file: their records, and the copies that an import makes.

A record's fields that have defaults were added after release 1.1.0.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

import msgspec
from django.utils import timezone
from msgspec import Meta, Struct

from inference.fields import MAX_INDEX
from inference.format.readers.bundle_zip import Bundle
from traces.access.ownership import claim, owned_by
from traces.access.sharing import Sharing, is_wider
from traces.access.viewers import Viewer
from traces.models import Owned, Visibility
from traces.models.owned import AnyOwned
from traces.models.text import storable

Index = Annotated[int, Meta(ge=0, le=MAX_INDEX)]

# Each copy's description starts with this until the whole file is in, since the process may be killed first.
UNFINISHED = "The import that made this copy has not finished, so other things from its ZIP file are missing."


class OwnedRecord(Struct, kw_only=True):
    """What a trace, a study and a collection share. One that does not say who saw it comes back private."""

    id: str = ""
    title: str
    description: str = ""
    created_at: Annotated[datetime, Meta(tz=True)] | None = None
    visibility: Visibility = Visibility.PRIVATE
    is_hidden: bool = False


def owned_fields(row: Owned) -> dict[str, Any]:
    return {name: getattr(row, name) for name in OwnedRecord.__struct_fields__}


class ErrorRecord(Struct):
    code: Annotated[str, Meta(max_length=40)]
    message: str


def error_columns(error: ErrorRecord | None) -> dict[str, str]:
    return {"error_code": storable(error.code), "error_message": storable(error.message)} if error else {}


def json_lines(records: Iterable[object]) -> Iterator[bytes]:
    return (msgspec.json.encode(record) + b"\n" for record in records)


def own_ids(model: type[Owned], viewer: Viewer) -> list[str]:
    own = model._default_manager.filter(owned_by(viewer))
    return list(own.order_by("created_at", "pk").values_list("pk", flat=True))


def each_row(model: type[AnyOwned], ids: list[str], at_once: int = 1) -> Iterator[AnyOwned]:
    """Each is read when its turn comes: a download can take minutes, and some may be deleted meanwhile."""
    for start in range(0, len(ids), at_once):
        wanted = ids[start : start + at_once]
        found = {row.pk: row for row in model._default_manager.filter(pk__in=wanted).order_by()}
        yield from (found[pk] for pk in wanted if pk in found)


@dataclass(frozen=True)
class Copy:
    """`was_public` is of the original."""

    row: Owned
    manage_key: str
    was_public: bool = False


@dataclass
class Copies:
    """`chosen.visibility` is the widest that any copy may have."""

    viewer: Viewer
    chosen: Sharing
    bundle: Bundle
    made: list[Copy] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # What each copy's description is to be, by its id.
    descriptions: dict[str, str] = field(default_factory=dict)
    _by_old_id: dict[tuple[type[Owned], str], Copy] = field(default_factory=dict)

    def new(self, model: type[AnyOwned], record: OwnedRecord, **columns: Any) -> AnyOwned:
        """An unsaved copy of what the record describes."""
        was = Visibility.PRIVATE if record.is_hidden else record.visibility
        owner, now = claim(self.viewer), timezone.now()
        # What has no account expires by its age, so it starts anew.
        is_dated = record.created_at is not None and self.viewer.user_id is not None
        description = self.chosen.description or record.description
        shared = {
            "title": record.title,
            "description": f"{UNFINISHED} {description}",
            "visibility": self.chosen.visibility if is_wider(was, self.chosen.visibility) else was,
            "created_at": min(record.created_at or now, now) if is_dated else now,
            "client": self.viewer.client,
        }
        row = model(**{**shared, **owner.columns, **columns})
        self.descriptions[row.pk] = description
        self.made.append(Copy(row, owner.manage_key, was == Visibility.PUBLIC))
        self._by_old_id[model, record.id] = self.made[-1]
        return row

    def finish(self) -> None:
        for row in (copy.row for copy in self.made):
            row.description = self.descriptions[row.pk]
            row.clean_texts()
            # Its owner may have deleted it already, which `save` would take for a fault.
            same = type(row)._default_manager.filter(pk=row.pk)
            same.update(description=row.description, search_title=row.search_title)

    def of(self, model: type[Owned], old_id: str | None) -> Copy | None:
        return self._by_old_id.get((model, old_id)) if old_id else None

    def row_of(self, model: type[AnyOwned], old_id: str | None) -> AnyOwned | None:
        copy = self.of(model, old_id)
        return copy.row if copy and isinstance(copy.row, model) else None

    def warn(self, record: OwnedRecord, noun: str, rest: str) -> None:
        self.warnings.append(f"The {noun} “{record.title[:80]}” {rest}")
