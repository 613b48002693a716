"""Between a page's address and the item that saves it."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from inference.errors import InvalidInput
from traces.models import CollectionItem, ItemKind, Study
from traces.services.access import lookup
from traces.services.access.viewers import Viewer
from traces.services.errors import Conflict, NotFound

URL_LENGTH = 4000
_PAGE = re.compile(r"/(?:(?P<letter>[ts])/(?P<id>[^/]+)|compare)(?:/|/embed/)?")


def item_for(viewer: Viewer, url: str) -> CollectionItem:
    """An unsaved item for a link to this site, or for its path. The link is never fetched."""
    try:
        address = urlsplit(url.strip())
    except ValueError:
        raise _not_a_page() from None
    page, query = _PAGE.fullmatch(address.path), dict(parse_qsl(address.query, keep_blank_values=True))
    if page is None:
        raise _not_a_page()
    try:
        item = _item(viewer, page["letter"], page["id"], query)
    except NotFound as error:
        raise InvalidInput.of("url", error.message) from error
    item.view = urlencode(query)
    if len(item.view) > URL_LENGTH:
        message = f"url must be at most {URL_LENGTH:,} characters once it is percent-encoded."
        raise InvalidInput.of("url", message)
    for subject in filter(None, item.subjects):
        if lookup.is_closed(subject):
            state = "hidden by the operator" if subject.is_hidden else "private"
            advice = "" if subject.is_hidden else " Make it unlisted first, under Edit on its page."
            message = f"“{subject.title}” is {state}, so no collection can show it.{advice}"
            raise Conflict(message, code="not_shareable")
    return item


def addresses_of(item: CollectionItem, *, with_other: bool) -> tuple[str, str]:
    """Of the full page and of the embed. A patching view has its corrupted trace only `with_other`."""
    if item.kind == ItemKind.COMPARISON:
        path, ids = "/compare/", {"a": item.trace_id, "b": item.other_trace_id}
    elif item.kind == ItemKind.STUDY:
        path, ids = f"/s/{item.study_id}/", {}
    else:
        path, ids = f"/t/{item.trace_id}/", {"corrupted": item.other_trace_id} if with_other else {}
    query = "&".join(filter(None, [urlencode(ids), item.view]))
    search = f"?{query}" if query else ""
    return f"{path}{search}", f"{path}embed/{search}"


def _item(viewer: Viewer, letter: str | None, subject_id: str, query: dict[str, str]) -> CollectionItem:
    """It takes the ids out of `query`, where no rule of privacy would see them."""
    a, b, corrupted = (query.pop(name, "") for name in ("a", "b", "corrupted"))
    if letter == "s":
        return CollectionItem(kind=ItemKind.STUDY, study=lookup.get_visible(Study, viewer, subject_id))
    if letter == "t":
        other = lookup.get_trace(viewer, corrupted) if corrupted else None
        return CollectionItem(
            kind=ItemKind.TRACE, trace=lookup.get_trace(viewer, subject_id), other_trace=other
        )
    if not (a and b):
        raise _not_a_page()
    traces = lookup.get_trace(viewer, a), lookup.get_trace(viewer, b)
    return CollectionItem(kind=ItemKind.COMPARISON, trace=traces[0], other_trace=traces[1])


def _not_a_page() -> InvalidInput:
    return InvalidInput.of("url", "url must lead to a trace, a comparison or a study on this site.")
