"""Listing and searching. Nothing here counts rows, so a page costs the same however many there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from django.db.models import QuerySet
from msgspec import Struct

from inference.fields import Boolean, Choice, Integer, Text, Time, declare
from traces.access.kinds import Kind, kind_of
from traces.access.viewers import Viewer
from traces.errors import Forbidden
from traces.models import Owned, TraceRow, Visibility
from traces.models.owned import AnyOwned, OwnedQuerySet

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
class TraceQuery(GalleryQuery):
    calls: bool = declare(Boolean("Only recorded calls, which mine otherwise leaves out."), False)
    since: datetime | None = declare(Time("Made at this time or later."), None)  # noqa: RUF009
    until: datetime | None = declare(Time("Made before this time."), None)  # noqa: RUF009


@dataclass(frozen=True)
class GalleryPage(Generic[Row]):
    rows: list[Row]
    number: int
    has_next: bool


class Listed(Struct, frozen=True):
    """What the API's lists say of every kind. A subclass adds its own fields."""

    id: str
    url: str
    title: str
    description: str
    visibility: Visibility

    @classmethod
    def of(cls, row: Owned, **given: Any) -> Self:
        """A field that is not given is the row's attribute of that name."""
        given["url"] = row.get_absolute_url()
        return cls(
            **{name: getattr(row, name) for name in cls.__struct_fields__ if name not in given}, **given
        )


def list_page(model: type[AnyOwned], viewer: Viewer, query: ListQuery) -> GalleryPage[AnyOwned]:
    """A model or an ordering that does not apply to the kind is ignored."""
    kind, ordering = kind_of(model), "-created_at"
    if isinstance(query, GalleryQuery) and query.ordering.lstrip("-") in kind.sort_columns:
        ordering = query.ordering
    return _page(_ordered(found(kind, viewer, query), ordering), query.page)


def list_mixed(kinds: Sequence[Kind[Any]], viewer: Viewer, query: GalleryQuery) -> GalleryPage[Any]:
    """Of several kinds, those are left out that the query's model or ordering does not apply to."""
    column = query.ordering.lstrip("-")
    if len(kinds) > 1:
        kinds = [kind for kind in kinds if column in kind.sort_columns and (kind.made_by or not query.model)]
    if len(kinds) == 1:
        return list_page(kinds[0].model, viewer, query)
    first, *others = (found(kind, viewer, query).values_list("pk", column) for kind in kinds)
    page = _page(first.union(*others, all=True).order_by(query.ordering), query.page)
    ids = [pk for pk, _ in page.rows]
    rows = {pk: row for kind in kinds for pk, row in kind.rows.in_bulk(ids).items()}
    return GalleryPage([rows[pk] for pk in ids if pk in rows], page.number, page.has_next)


def found(kind: Kind[AnyOwned], viewer: Viewer, query: ListQuery) -> QuerySet[AnyOwned]:
    if not (query.mine or viewer.may_browse):
        raise Forbidden("This site's gallery is for accounts only. Sign in first.", code="account_required")
    rows = _own(kind, viewer, query).matching(query.q) if query.mine else kind.rows.found_in_gallery(query.q)
    if isinstance(query, TraceQuery):
        wanted = {"is_call": query.calls, "created_at__gte": query.since, "created_at__lt": query.until}
        rows = rows.filter(**{lookup: value for lookup, value in wanted.items() if value})
    if isinstance(query, GalleryQuery) and query.model and kind.made_by:
        return rows.filter(kind.made_by(query.model))
    return rows


def _own(kind: Kind[AnyOwned], viewer: Viewer, query: ListQuery) -> OwnedQuerySet[AnyOwned]:
    """An application's calls are many, so an account has a list of its own for them."""
    if isinstance(query, TraceQuery) and query.calls:
        # With `IN`, SQLite takes the order from the index on owner, is_call and age.
        calls = kind.rows.filter(owner=viewer.user_id, is_call__in=[True])
        return calls if viewer.user_id is not None else calls.none()
    rows = kind.owned_by(viewer)
    return rows.exclude(is_call=True, owner__isnull=False) if kind.model is TraceRow else rows


def _page(ordered: QuerySet[Any, Row], number: int) -> GalleryPage[Row]:
    start = (number - 1) * PAGE_SIZE
    rows = list(ordered[start : start + PAGE_SIZE + 1])
    return GalleryPage(rows[:PAGE_SIZE], number, has_next=len(rows) > PAGE_SIZE)


def _ordered(rows: QuerySet[AnyOwned], ordering: str) -> QuerySet[AnyOwned]:
    if ordering.endswith("perplexity"):
        # An unknown perplexity is neither high nor low.
        rows = rows.filter(perplexity__isnull=False)
    # Ties go by age, in the same direction, so that pages never overlap and one index gives the order.
    by_age = "-created_at" if ordering.startswith("-") else "created_at"
    return rows.order_by(*dict.fromkeys([ordering, by_age]))
