"""What a collection shows of each item. It is decided at each reading."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from django.conf import settings
from django.db.models import QuerySet
from django.utils.safestring import SafeString

from traces import storage
from traces.access.lookup import is_closed
from traces.access.sharing import is_wider
from traces.access.viewers import Viewer
from traces.collections.links import addresses_of
from traces.models import Collection, CollectionItem, ItemKind, Owned, TraceRow, Visibility
from traces.models.collection import SUBJECT_COLUMNS

Withheld = Literal["deleted", "closed", "unlisted", "anonymous"]
# Past this many traces on a page, each shows less of its text, so that the page's cost stops growing.
WHOLE_PREVIEWS = 150


@dataclass(frozen=True)
class Shown:
    """An item. One that is `withheld` has no caption and nothing of its subject, not even its id.

    The collection's owner still gets its caption, and its `title` and `url` if the subject is theirs too.
    Only they get a contribution's `student_name`. An item of the kind `text` is its `caption` alone.
    """

    id: str
    kind: ItemKind
    caption: str
    is_contribution: bool
    withheld: Withheld | None
    title: str | None = None
    url: str | None = None
    embed_url: str | None = None
    student_name: str | None = None


@dataclass(frozen=True)
class Displayed:
    """`shown`, with what a page draws before the live view is there."""

    shown: Shown
    subjects: list[tuple[Owned, storage.Preview | None]]
    caption_html: SafeString

    @property
    def frame_url(self) -> str:
        """The embed, with its saved view and none of the other tabs."""
        url = self.shown.embed_url
        return f"{url}{'&' if '?' in url else '?'}alone=true" if url else ""


def items_of(collection: Collection) -> QuerySet[CollectionItem]:
    """In order, in one query."""
    return with_subjects(collection.items.all())


def with_subjects(items: QuerySet[CollectionItem]) -> QuerySet[CollectionItem]:
    unused = (f"{column}__search_text" for column in SUBJECT_COLUMNS)
    return items.select_related(*SUBJECT_COLUMNS).defer("study__definition", *unused)


def show(item: CollectionItem, viewer: Viewer | None = None) -> Shown:
    """With no `viewer`, as a stranger sees it."""
    withheld = _withheld(item)
    owner = viewer if viewer is not None and viewer.owns(item.collection) else None
    # A caption often quotes its subject, so it is withheld with it.
    caption = item.caption if owner or not withheld else ""
    known = (item.pk, ItemKind(item.kind), caption, item.is_contribution, withheld)
    if item.kind == ItemKind.TEXT or (withheld and not (owner and own_address(item, owner))):
        return Shown(*known)
    titles = dict.fromkeys(subject.title for subject in item.subjects if subject)
    url, embed_url = addresses_of(item, with_other=_reason(item, item.other_trace) is None)
    name = item.student_name if owner and withheld != "closed" else ""
    return Shown(*known, " vs. ".join(titles), url, None if withheld else embed_url, name or None)


def own_address(item: CollectionItem, owner: Viewer) -> str | None:
    """The item's link as far as the collection's owner may know it, whether it is withheld or not."""
    if not item.subjects or not all(_is_known_to(owner, item, subject) for subject in item.subjects):
        return None
    return addresses_of(item, with_other=_is_known_to(owner, item, item.other_trace))[0]


def display(items: Iterable[CollectionItem], viewer: Viewer) -> list[Displayed]:
    """With the start of each trace's text, in one more query."""
    pairs = [(show(item, viewer), item) for item in items]
    subjects = {
        shown.id: [] if shown.withheld else list(filter(None, item.subjects)) for shown, item in pairs
    }
    traces = [row for rows in subjects.values() for row in rows if isinstance(row, TraceRow)]
    previews = storage.load_previews(traces, share=WHOLE_PREVIEWS / max(len(traces), WHOLE_PREVIEWS))
    return [
        Displayed(
            shown,
            [(row, previews.get(row.pk)) for row in subjects[shown.id]],
            SafeString("" if shown.withheld else item.caption_html),
        )
        for shown, item in pairs
    ]


def given_away(item: CollectionItem, visibility: str) -> list[Owned]:
    """The unlisted subjects whose links would reach more people than the collection's owner has agreed to."""
    if not is_wider(visibility, item.agreed_visibility):
        return []
    rows = (getattr(item, column) for column in SUBJECT_COLUMNS)
    return [row for row in rows if row and row.visibility == Visibility.UNLISTED and not is_closed(row)]


def _is_known_to(owner: Viewer, item: CollectionItem, subject: Owned | None) -> bool:
    """True of a subject that is shown, is the owner's own, or is a contribution that was made to them."""
    return subject is not None and (owner.owns(subject) or _reason(item, subject) in (None, "anonymous"))


def _withheld(item: CollectionItem) -> Withheld | None:
    reasons = {_reason(item, subject) for subject in item.subjects}
    gravest_first: tuple[Withheld, ...] = ("deleted", "closed", "anonymous", "unlisted")
    return next((reason for reason in gravest_first if reason in reasons), None)


def _reason(item: CollectionItem, subject: Owned | None) -> Withheld | None:
    visibility = item.collection.visibility
    if subject is None:
        return "deleted"
    if is_closed(subject):
        return "closed"
    is_published = item.is_contribution and visibility == Visibility.PUBLIC
    if is_published and subject.owner_id is None and not settings.HEATMAP_ANONYMOUS_PUBLISH:
        return "anonymous"
    return "unlisted" if subject in given_away(item, visibility) else None
