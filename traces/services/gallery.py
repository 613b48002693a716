"""Listing and searching traces. Nothing here counts them, so a page costs the same however many there are."""

from dataclasses import dataclass

from django.db.models import QuerySet

from inference.fields import Boolean, Choice, Integer, Text, declare
from traces.models import TraceRow
from traces.models.text import storable
from traces.services.access.ownership import owned_by
from traces.services.access.viewers import Viewer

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

    q: str = declare(Text("Words that the title or the text must all hold, in any letter case."), "")
    model: str = declare(Text("A catalog alias, or an import's name for its model."), "")
    ordering: str = declare(Choice("Newest first if left out.", choices=tuple(ORDERINGS)), "-created_at")
    mine: bool = declare(Boolean("Your own traces, of any visibility, in place of the public ones."), False)
    page: int = declare(Integer("Counted from 1.", minimum=1, maximum=LAST_PAGE), 1)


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
