"""Collections in the table of owned kinds, and in the admin."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.contrib import admin
from django.db.models import Count, Prefetch, Q, Sum, prefetch_related_objects
from django.db.models.functions import Length

from traces.access.kinds import Card, Kind
from traces.collections.export import collection_members, restore_collections
from traces.collections.showing import show, with_subjects
from traces.models import Collection, CollectionItem, ItemKind
from traces.web.admin import OwnedAdmin

LISTED_ITEMS = 3


@dataclass(frozen=True)
class CollectionCard(Card):
    item_count: int
    titles: list[str]


class CollectionKind(Kind[Collection]):
    model = Collection
    url_prefix = "/c/"
    export = staticmethod(collection_members)
    restore = staticmethod(restore_collections)
    # Its items are traces and studies.
    restore_rank = 2

    def cards(self, rows: Sequence[Collection]) -> list[CollectionCard]:
        items = CollectionItem.objects.all()
        counts = dict(items.filter(collection__in=rows).values_list("collection").annotate(Count("pk")))
        titled = with_subjects(items.exclude(kind=ItemKind.TEXT))
        prefetch_related_objects(rows, Prefetch("items", titled[:LISTED_ITEMS], to_attr="first_items"))
        cards = []
        for row in rows:
            titles = [shown.title for shown in map(show, vars(row)["first_items"]) if shown.title]
            cards.append(CollectionCard(row, counts.get(row.pk, 0), titles))
        return cards

    def stored_bytes(self, whose: Q) -> int:
        rows = self.rows.filter(whose)
        own = rows.aggregate(size=Sum(Length("description") + Length("instructions") + Length("exercise")))
        items = CollectionItem.objects.filter(collection__in=rows).aggregate(size=Sum("stored_bytes"))
        return (own["size"] or 0) + (items["size"] or 0)


@admin.register(Collection)
class CollectionAdmin(OwnedAdmin):
    list_display = ["title", "owner", "visibility", "is_hidden", "created_at"]
    list_filter = ["is_hidden", "visibility"]
    readonly_fields = ["id", "title", "description", "captions", "instructions", "owner", "visibility"]
    fields = ["is_hidden", *readonly_fields]

    def captions(self, collection: Collection) -> str:
        return "\n\n".join(collection.items.exclude(caption="").values_list("caption", flat=True))
