"""The copies that one ZIP file is restored as: whose they are, who sees them, and what they were before."""

from dataclasses import dataclass, field
from typing import Any

from django.utils import timezone

from inference.format.readers.bundle_zip import Bundle
from traces.access.ownership import claim
from traces.access.sharing import Sharing
from traces.access.viewers import Viewer
from traces.accounts.export.layout import ErrorRecord, OwnedRecord
from traces.collections.showing import is_wider
from traces.models import Owned, Visibility
from traces.models.owned import AnyOwned
from traces.models.text import storable


@dataclass(frozen=True)
class Copy:
    """`was_public` is of the original."""

    row: Owned
    manage_key: str
    was_public: bool


@dataclass
class Copies:
    """`chosen.visibility` is the widest that any copy may have."""

    viewer: Viewer
    chosen: Sharing
    bundle: Bundle
    made: list[Copy] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _by_old_id: dict[tuple[type[Owned], str], Copy] = field(default_factory=dict)

    def new(self, kind: type[AnyOwned], record: OwnedRecord, **columns: Any) -> AnyOwned:
        """An unsaved copy of what the record describes."""
        was = Visibility.PRIVATE if record.is_hidden else record.visibility
        owner, now = claim(self.viewer), timezone.now()
        # What has no account expires by its age, so it starts anew.
        is_dated = record.created_at is not None and self.viewer.user_id is not None
        shared = {
            "title": record.title,
            "description": self.chosen.description or record.description,
            "visibility": self.chosen.visibility if is_wider(was, self.chosen.visibility) else was,
            "created_at": min(record.created_at or now, now) if is_dated else now,
            "client": self.viewer.client,
        }
        row = kind(**{**shared, **owner.columns, **columns})
        self.made.append(Copy(row, owner.manage_key, was == Visibility.PUBLIC))
        self._by_old_id[kind, record.id] = self.made[-1]
        return row

    def of(self, kind: type[Owned], old_id: str | None) -> Copy | None:
        return self._by_old_id.get((kind, old_id)) if old_id else None

    def row_of(self, kind: type[AnyOwned], old_id: str | None) -> AnyOwned | None:
        copy = self.of(kind, old_id)
        return copy.row if copy and isinstance(copy.row, kind) else None

    def warn(self, record: OwnedRecord, noun: str, rest: str) -> None:
        self.warnings.append(f"The {noun} “{record.title[:80]}” {rest}")


def error_columns(error: ErrorRecord | None) -> dict[str, str]:
    return {"error_code": storable(error.code), "error_message": storable(error.message)} if error else {}
