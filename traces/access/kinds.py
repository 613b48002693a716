"""The table of owned kinds. Whatever treats traces, studies and collections alike reads it.

A feature describes its kind in its `kind.py`, and `traces.apps` lists them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, cast

from django.db.models import Q

from inference.format.bundle import Member
from inference.format.readers.bundle_zip import Bundle
from traces.access.export import Copies
from traces.access.ownership import owned_by
from traces.access.viewers import Viewer
from traces.models.owned import AnyOwned, Owned, OwnedQuerySet


@dataclass(frozen=True)
class Card:
    """A row as the gallery shows it. A subclass adds what its kind's template needs."""

    row: Owned

    @property
    def template(self) -> str:
        return f"traces/cards/{self.row._meta.verbose_name}.html"


class Kind(ABC, Generic[AnyOwned]):
    model: type[AnyOwned]
    # Its page's address, up to the id.
    url_prefix: str
    # The columns that the gallery can order it by.
    sort_columns: tuple[str, ...] = ("created_at",)
    # Gives the filter for those that a language model made. None if they have no such model.
    made_by: Callable[[str], Q] | None = None
    # Which may expire once they are old, and how many at a time, so that no deletion holds up the site.
    may_expire = Q()
    expiry_batch = 50
    # A ZIP file's kinds are restored by rising rank, so that a copy can refer to those of a lower one.
    restore_rank: int

    @property
    def name(self) -> str:
        return str(self.model._meta.verbose_name)

    @property
    def plural(self) -> str:
        return str(self.model._meta.verbose_name_plural)

    @property
    def rows(self) -> OwnedQuerySet[AnyOwned]:
        return cast(OwnedQuerySet[AnyOwned], self.model._default_manager.all())

    def owned_by(self, viewer: Viewer) -> OwnedQuerySet[AnyOwned]:
        return self.rows.filter(owned_by(viewer))

    def cards(self, rows: Sequence[AnyOwned]) -> Sequence[Card]:
        """In a fixed number of queries."""
        return [Card(row) for row in rows]

    def remove(self, row: AnyOwned) -> None:
        """Delete it with no check of ownership, and stop its jobs."""
        self.rows.filter(pk=row.pk).delete()

    @abstractmethod
    def stored_bytes(self, whose: Q) -> int:
        """What the rows that match count for against a quota."""

    @abstractmethod
    def export(self, viewer: Viewer) -> Iterator[Member]:
        """The viewer's own, as files of the account export."""

    def find_in(self, bundle: Bundle) -> Sequence[Any]:
        """One entry for each that an account export holds, to be counted and then given to `restore`."""
        return bundle.names(rf"{self.name}-\w+\.json")

    @abstractmethod
    def restore(self, copies: Copies, found: Sequence[Any]) -> None:
        """Save a copy of each, made with `copies.new`."""


KINDS: list[Kind[Any]] = []


def kind_of(model: type[AnyOwned]) -> Kind[AnyOwned]:
    return next(kind for kind in KINDS if kind.model is model)


def cards_of(rows: Sequence[Owned]) -> list[Card]:
    """For rows of any kinds, in their order."""
    cards = {
        card.row: card
        for kind in KINDS
        for card in kind.cards([row for row in rows if isinstance(row, kind.model)])
    }
    return [cards[row] for row in rows]


def name_of(rows: Sequence[Owned]) -> str:
    """Such as "3 traces and 1 study"."""
    counts = [(kind, sum(isinstance(row, kind.model) for row in rows)) for kind in KINDS]
    *rest, last = (f"{n} {kind.name if n == 1 else kind.plural}" for kind, n in counts if n)
    return f"{', '.join(rest)} and {last}" if rest else last
