"""What the gallery's cards show, in a fixed number of queries once findings are cached."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached
from django.db.models import Count, Prefetch, prefetch_related_objects

from traces import storage
from traces.collections.showing import show, with_subjects
from traces.models import Collection, CollectionItem, Owned, Status, Study, TraceRow
from traces.render.study_finding import finding
from traces.studies.describe import summary_of

LISTED_ITEMS = 3


@dataclass(frozen=True)
class Card:
    """`preview` is for a trace, `finding` for a study, and the rest for a collection."""

    row: Owned
    preview: storage.Preview | None = None
    finding: str = ""
    item_count: int = 0
    titles: Sequence[str] = ()

    @property
    def template(self) -> str:
        return f"traces/cards/{self.row._meta.verbose_name}.html"


def cards_of(rows: Sequence[Owned]) -> list[Card]:
    previews = storage.load_previews(row for row in rows if isinstance(row, TraceRow))
    collections = _collection_cards([row for row in rows if isinstance(row, Collection)])
    return [collections.get(row.pk) or Card(row, previews.get(row.pk), _finding(row)) for row in rows]


def _finding(row: Owned) -> str:
    return _headline(row) if isinstance(row, Study) and row.status == Status.DONE else ""


# A gallery lists more studies than there are summaries kept.
@cached(LRUCache(4096), key=lambda study: study.pk, lock=Lock())
def _headline(study: Study) -> str:
    return finding(summary_of(study)).headline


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
