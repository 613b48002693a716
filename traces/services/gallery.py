"""Sharing traces. Nothing here counts them, so a page costs the same however many there are."""

from dataclasses import dataclass

from django.db.models import QuerySet

from traces.models import TraceRow
from traces.models.text import storable
from traces.services.access.ownership import owned_by
from traces.services.access.viewers import Viewer
from traces.services.fields import Data, Query, choice, whole_number

PAGE_SIZE = 24
LAST_PAGE = 100_000
ORDERINGS = {
    "-created_at": "Newest",
    "created_at": "Oldest",
    "-perplexity": "Most surprising",
    "perplexity": "Most predictable",
    "-step_count": "Longest",
    "step_count": "Shortest",
}


@dataclass(frozen=True)
class GalleryQuery:
    """With `mine`, the viewer's own traces of every visibility and status, in place of the public ones."""

    q: str = ""
    model: str = ""
    ordering: str = "-created_at"
    mine: bool = False
    page: int = 1

    @classmethod
    def parse(cls, values: Data) -> "GalleryQuery":
        query = Query(values)
        page = query.optional_integer("page")
        return cls(
            q=values.get("q", ""),
            model=values.get("model", ""),
            ordering=choice("ordering", values.get("ordering") or cls.ordering, ORDERINGS),
            mine=query.flag("mine"),
            page=cls.page if page is None else whole_number("page", page, 1, LAST_PAGE),
        )


@dataclass(frozen=True)
class GalleryPage:
    rows: list[TraceRow]
    number: int
    has_next: bool


def list_traces(viewer: Viewer, query: GalleryQuery) -> GalleryPage:
    if query.mine:
        rows = TraceRow.objects.filter(owned_by(viewer)).matching(query.q)
    else:
        rows = TraceRow.objects.found_in_gallery(query.q)
    if query.model:
        rows = rows.filter(model_label=storable(query.model))
    start = (query.page - 1) * PAGE_SIZE
    found = list(_ordered(rows, query.ordering)[start : start + PAGE_SIZE + 1])
    return GalleryPage(found[:PAGE_SIZE], query.page, has_next=len(found) > PAGE_SIZE)


def _ordered(rows: QuerySet[TraceRow], ordering: str) -> QuerySet[TraceRow]:
    if ordering.endswith("perplexity"):
        # An unknown perplexity is neither high nor low.
        rows = rows.filter(perplexity__isnull=False)
    # Ties go by age, in the same direction, so that pages never overlap and one index gives the order.
    by_age = "-created_at" if ordering.startswith("-") else "created_at"
    return rows.order_by(*dict.fromkeys([ordering, by_age]))
