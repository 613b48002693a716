"""Listing and searching. Nothing here counts rows, so a page costs the same however many there are."""

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet

from inference.fields import Boolean, Choice, Integer, Text, declare
from traces.access.ownership import owned_by
from traces.access.viewers import Viewer
from traces.models import Collection, Owned, Study, TraceRow
from traces.models.text import storable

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
KINDS = {"all": "All kinds", "traces": "Traces", "studies": "Studies", "collections": "Collections"}

Row = TypeVar("Row")


@dataclass(frozen=True, kw_only=True)
class ListQuery:
    """With `mine`, the viewer's own of every visibility and status, in place of the public ones."""

    q: str = declare(Text("Words that its title, description or text must all hold, in any letter case."), "")
    mine: bool = declare(Boolean("Your own, of any visibility, in place of the public ones."), False)
    page: int = declare(Integer("Counted from 1.", minimum=1, maximum=LAST_PAGE), 1)


@dataclass(frozen=True, kw_only=True)
class GalleryQuery(ListQuery):
    model: str = declare(Text("A catalog alias, or an import's name for its model."), "")
    ordering: str = declare(Choice("Newest first if left out.", choices=tuple(ORDERINGS)), "-created_at")


@dataclass(frozen=True, kw_only=True)
class MixedQuery(GalleryQuery):
    kind: str = declare(Choice(choices=tuple(KINDS)), "all")


@dataclass(frozen=True)
class GalleryPage(Generic[Row]):
    rows: list[Row]
    number: int
    has_next: bool


def list_traces(viewer: Viewer, query: GalleryQuery) -> GalleryPage[TraceRow]:
    return _page(_ordered(_traces(viewer, query), query.ordering), query.page)


def list_studies(viewer: Viewer, query: ListQuery) -> GalleryPage[Study]:
    return _page(_studies(viewer, query).order_by("-created_at"), query.page)


def list_collections(viewer: Viewer, query: ListQuery) -> GalleryPage[Collection]:
    return _page(_collections(viewer, query).order_by("-created_at"), query.page)


def list_mixed(viewer: Viewer, query: MixedQuery) -> GalleryPage[Owned]:
    """Only traces have a perplexity or a length to be ordered by, and a collection has no model."""
    is_by_age = query.ordering.endswith("created_at")
    if query.kind == "traces" or (query.kind == "all" and not is_by_age):
        traces = list_traces(viewer, query)
        return GalleryPage([*traces.rows], traces.number, traces.has_next)
    kinds: list[QuerySet[Any]] = [_traces(viewer, query)] if query.kind == "all" else []
    if query.kind != "collections":
        studies = _studies(viewer, query)
        # SQLite cannot look into a JSON list, so its text is searched.
        named = json.dumps(query.model)
        kinds.append(studies.filter(model_labels__icontains=named) if query.model else studies)
    if query.kind == "collections" or (query.kind == "all" and not query.model):
        kinds.append(_collections(viewer, query))
    first, *others = (rows.values_list("pk", "created_at") for rows in kinds)
    together = first.union(*others, all=True) if others else first
    page = _page(together.order_by(query.ordering if is_by_age else "-created_at"), query.page)
    ids = [pk for pk, _ in page.rows]
    found = {pk: row for rows in kinds for pk, row in rows.model.objects.in_bulk(ids).items()}
    return GalleryPage([found[pk] for pk in ids if pk in found], page.number, page.has_next)


def _traces(viewer: Viewer, query: GalleryQuery) -> QuerySet[TraceRow]:
    if query.mine:
        rows = TraceRow.objects.filter(owned_by(viewer)).matching(query.q)
    else:
        rows = TraceRow.objects.found_in_gallery(query.q)
    return rows.filter(model_label=storable(query.model)) if query.model else rows


def _studies(viewer: Viewer, query: ListQuery) -> QuerySet[Study]:
    rows = Study.objects.filter(owned_by(viewer)) if query.mine else Study.objects.in_gallery()
    return rows.matching(query.q)


def _collections(viewer: Viewer, query: ListQuery) -> QuerySet[Collection]:
    rows = Collection.objects.filter(owned_by(viewer)) if query.mine else Collection.objects.in_gallery()
    return rows.matching(query.q)


def _page(ordered: QuerySet[Any, Row], number: int) -> GalleryPage[Row]:
    start = (number - 1) * PAGE_SIZE
    found = list(ordered[start : start + PAGE_SIZE + 1])
    return GalleryPage(found[:PAGE_SIZE], number, has_next=len(found) > PAGE_SIZE)


def _ordered(rows: QuerySet[TraceRow], ordering: str) -> QuerySet[TraceRow]:
    if ordering.endswith("perplexity"):
        # An unknown perplexity is neither high nor low.
        rows = rows.filter(perplexity__isnull=False)
    # Ties go by age, in the same direction, so that pages never overlap and one index gives the order.
    by_age = "-created_at" if ordering.startswith("-") else "created_at"
    return rows.order_by(*dict.fromkeys([ordering, by_age]))
