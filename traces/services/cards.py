"""What the gallery's cards show, in a fixed number of queries."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Prefetch, prefetch_related_objects

from traces import storage
from traces.models import Collection, CollectionItem, Owned, TraceRow
from traces.services.collections.showing import show, with_subjects

LISTED_ITEMS = 3


@dataclass(frozen=True)
class Card:
    """A trace's has its `preview`, and a collection's the titles of its first items."""

    row: Owned
    preview: storage.Preview | None = None
    item_count: int = 0
    titles: Sequence[str] = ()

    @property
    def template(self) -> str:
        return f"traces/cards/{self.row._meta.verbose_name}.html"


def cards_of(rows: Sequence[Owned]) -> list[Card]:
    previews = storage.load_previews(row for row in rows if isinstance(row, TraceRow))
    collections = _collection_cards([row for row in rows if isinstance(row, Collection)])
    return [collections.get(row.pk) or Card(row, previews.get(row.pk)) for row in rows]


def _collection_cards(rows: list[Collection]) -> dict[str, Card]:
    items = CollectionItem.objects.all()
    counts = dict(items.filter(collection__in=rows).values_list("collection").annotate(Count("pk")))
    prefetch_related_objects(
        rows, Prefetch("items", with_subjects(items)[:LISTED_ITEMS], to_attr="first_items")
    )
    cards = {}
    for row in rows:
        titles = [shown.title for shown in map(show, vars(row)["first_items"]) if shown.title]
        cards[row.pk] = Card(row, item_count=counts.get(row.pk, 0), titles=titles)
    return cards
