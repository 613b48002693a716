"""Between a page's address and the item that saves it."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from inference.errors import InvalidInput
from traces.access import lookup
from traces.access.kinds import KINDS
from traces.access.viewers import Viewer
from traces.errors import Conflict, NotFound
from traces.models import CollectionItem, ItemKind, TraceRow

# Gives the trace or the study of a kind and an id, or raises `NotFound`.
Finder = Callable[[Any, str], Any]

URL_LENGTH = 4000
_PAGE = re.compile(r"(?:/compare|(?P<prefix>/[^/]+/)(?P<id>[^/]+))(?:/|/embed/)?")


def item_for(viewer: Viewer, url: str) -> CollectionItem:
    """An unsaved item for a link to this site, or for its path. The link is never fetched."""
    item = read_link(url, lambda kind, pk: lookup.get_visible(kind, viewer, pk))
    for subject in filter(None, item.subjects):
        if lookup.is_closed(subject):
            state = "hidden by the operator" if subject.is_hidden else "private"
            advice = "" if subject.is_hidden else " Make it unlisted first, under Edit on its page."
            message = f"“{subject.title}” is {state}, so no collection can show it.{advice}"
            raise Conflict(message, code="not_shareable")
    return item


def read_link(url: str, find: Finder) -> CollectionItem:
    try:
        address = urlsplit(url.strip())
    except ValueError:
        raise _not_a_page() from None
    page, query = _PAGE.fullmatch(address.path), dict(parse_qsl(address.query, keep_blank_values=True))
    if page is None:
        raise _not_a_page()
    try:
        item = _item(find, page["prefix"], page["id"], query)
    except NotFound as error:
        raise InvalidInput.of("url", error.message) from error
    item.view = urlencode(query)
    if len(item.view) > URL_LENGTH:
        message = f"url must be at most {URL_LENGTH:,} characters once it is percent-encoded."
        raise InvalidInput.of("url", message)
    return item


def addresses_of(item: CollectionItem, *, with_other: bool) -> tuple[str, str]:
    """Of the full page and of the embed. A patching view has its corrupted trace only `with_other`."""
    if item.kind == ItemKind.COMPARISON:
        path, ids = "/compare/", {"a": item.trace_id, "b": item.other_trace_id}
    else:
        path = getattr(item, item.kind).get_absolute_url()
        ids = {"corrupted": item.other_trace_id} if with_other else {}
    query = "&".join(filter(None, [urlencode(ids), item.view]))
    search = f"?{query}" if query else ""
    return f"{path}{search}", f"{path}embed/{search}"


def _item(find: Finder, prefix: str | None, subject_id: str, query: dict[str, str]) -> CollectionItem:
    """It takes the ids out of `query`, where no rule of privacy would see them."""
    a, b, corrupted = (query.pop(name, "") for name in ("a", "b", "corrupted"))
    if prefix is None and a and b:
        return CollectionItem(
            kind=ItemKind.COMPARISON, trace=find(TraceRow, a), other_trace=find(TraceRow, b)
        )
    for kind in KINDS:
        # An item has a column for each kind that it can show, under that kind's name.
        if kind.url_prefix == prefix and kind.name in ItemKind.values:
            other = find(TraceRow, corrupted) if corrupted and kind.model is TraceRow else None
            return CollectionItem(
                kind=kind.name, other_trace=other, **{kind.name: find(kind.model, subject_id)}
            )
    raise _not_a_page()


def _not_a_page() -> InvalidInput:
    return InvalidInput.of("url", "url must lead to a trace, a comparison or a study on this site.")
