"""Making and changing a collection and its items, which only its owner may do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Count, Max

from inference.errors import InvalidInput
from inference.fields import (
    Boolean,
    Data,
    Field,
    Integer,
    Rule,
    Schema,
    Text,
    by_name,
    expect,
    object_schema,
    parse_list,
    refuse_unknown,
    without,
)
from traces.access import limits
from traces.access.lookup import ID, lock_own
from traces.access.ownership import claim
from traces.access.sharing import CHANGE_INPUT, SHARING_FIELDS, change_sharing, is_wider, parse_sharing
from traces.access.viewers import Viewer
from traces.collections.links import URL_LENGTH, item_for
from traces.collections.showing import given_away, items_of
from traces.errors import Conflict, NotFound
from traces.models import Collection, CollectionItem, ItemKind
from traces.models.collection import CAPTION_LENGTH, MAX_ITEMS
from traces.models.text import storable
from traces.render.captions import MAX_SECONDS, CaptionRenderer, caption_html

URL_HELP = "A trace's, comparison's or study's page, with its query. With none, the caption stands by itself."
URL = Field("url", Text(URL_HELP, max_length=URL_LENGTH), None)
CAPTION = Field("caption", Text("Markdown, with no HTML or images.", max_length=CAPTION_LENGTH), "")
AGREEMENT = Field(
    "share_unlisted", Boolean("Agree that those who see the collection get its unlisted items' links."), False
)
POSITION = Field("position", Integer("Its new place, from 0.", minimum=0, maximum=MAX_ITEMS - 1), None)
# A new collection counts as one request against the rate limit, and as one more for each so many items.
ITEMS_PER_REQUEST = 20
AUDIENCES = {"unlisted": "Anyone with the collection’s link", "public": "Everyone, in the gallery,"}


class Items(Rule):
    def parse(self, name: str, value: Any) -> Any:
        if len(listed := parse_list(name, value)) > MAX_ITEMS:
            raise InvalidInput.of(name, f"{name} may hold at most {MAX_ITEMS} items; found {len(listed)}.")
        return expect(name, listed, all(isinstance(one, Mapping) for one in listed), "a list of objects")

    def schema(self) -> Schema:
        item = object_schema({field.name: field.rule.schema() for field in (URL, CAPTION)}, [])
        return {"type": "array", "items": item, "maxItems": MAX_ITEMS}


CREATE_INPUT = SHARING_FIELDS | by_name(
    Field("title", CHANGE_INPUT["title"].rule),
    Field("items", Items("Its first items, in order."), ()),
    AGREEMENT,
)
COLLECTION_CHANGE_INPUT = CHANGE_INPUT | by_name(AGREEMENT)
ADD_INPUT = by_name(URL, CAPTION, AGREEMENT)
CHANGE_ITEM_INPUT = by_name(CAPTION, POSITION, AGREEMENT)


@dataclass(frozen=True)
class Created:
    row: Collection
    manage_key: str


def create(viewer: Viewer, data: Data) -> Created:
    """With all of its items, or not at all."""
    limits.check(viewer)
    refuse_unknown(data, CREATE_INPUT)
    sharing, owner = parse_sharing(viewer, data), claim(viewer)
    if sharing.title is None:
        raise InvalidInput.of("title", "title is required.")
    row = Collection(title=sharing.title, client=viewer.client, **sharing.columns, **owner.columns)
    listed, renderer = CREATE_INPUT["items"].read(data), CaptionRenderer(MAX_SECONDS)
    items = [_listed_item(viewer, one, place, renderer) for place, one in enumerate(listed)]
    _agree(items, row.visibility, data)
    with limits.admit(viewer, 1 + len(items) // ITEMS_PER_REQUEST):
        row.save(force_insert=True)
        append(row, items)
    return Created(row, owner.manage_key)


def change(viewer: Viewer, collection_id: str, data: Data) -> Collection:
    with editing(viewer, collection_id) as row:
        refuse_unknown(data, COLLECTION_CHANGE_INPUT)
        before = row.visibility
        row = change_sharing(Collection, viewer, row.pk, without(data, [AGREEMENT.name]))
        if AGREEMENT.read(data) or is_wider(row.visibility, before):
            agreed = _agree(list(items_of(row)), row.visibility, data)
            CollectionItem.objects.bulk_update(agreed, ["agreed_visibility"])
    return row


def delete(viewer: Viewer, collection_id: str) -> None:
    with editing(viewer, collection_id) as row:
        row.delete()


def add_item(viewer: Viewer, collection_id: str, data: Data) -> CollectionItem:
    with editing(viewer, collection_id) as row:
        refuse_unknown(data, ADD_INPUT)
        item = _new_item(viewer, data, CaptionRenderer())
        _agree([item], row.visibility, data)
        limits.admit_addition(viewer)
        append(row, [item])
    return item


def change_item(viewer: Viewer, collection_id: str, item_id: str, data: Data) -> CollectionItem:
    with editing(viewer, collection_id) as row:
        item = _get_item(row, item_id)
        refuse_unknown(data, CHANGE_ITEM_INPUT)
        if "caption" in data:
            before, caption = item.stored_bytes, storable(CAPTION.read(data))
            if item.kind == ItemKind.TEXT and not caption.strip():
                raise InvalidInput.of("caption", "A paragraph cannot be empty. Remove it instead.")
            item.set_caption(caption, caption_html(caption))
            limits.admit_addition(viewer, grows=item.stored_bytes > before)
        if AGREEMENT.read(data):
            _agree([item], row.visibility, data)
        item.save(update_fields=["caption", "caption_html", "stored_bytes", "agreed_visibility"])
        if (position := POSITION.read(data)) is not None:
            _move(item, position)
    return item


def remove_item(viewer: Viewer, collection_id: str, item_id: str) -> None:
    with editing(viewer, collection_id) as row:
        _get_item(row, item_id).delete()


@contextmanager
def editing(viewer: Viewer, collection_id: str) -> Iterator[Collection]:
    """The viewer's own collection, locked, so that changes to it and to its items take turns."""
    with transaction.atomic():
        yield lock_own(Collection, viewer, collection_id)


def append(collection: Collection, items: Sequence[CollectionItem]) -> None:
    """Save new items after the last. The collection is new, or locked.

    A caption that has no HTML yet, as a restored one, is rendered here and is never refused.
    """
    held = collection.items.aggregate(count=Count("pk"), last=Max("position", default=-1))
    if held["count"] + len(items) > MAX_ITEMS:
        raise Conflict(f"This collection is full: the limit is {MAX_ITEMS} items.", code="collection_full")
    renderer = CaptionRenderer(2 * MAX_SECONDS)
    for position, item in enumerate(items, held["last"] + 1):
        item.set_caption(item.caption, item.caption_html or renderer.html_or_plain(item.caption))
        item.collection, item.position = collection, position
    CollectionItem.objects.bulk_create(items)


def _new_item(viewer: Viewer, data: Data, renderer: CaptionRenderer) -> CollectionItem:
    url, caption = URL.read(data), storable(CAPTION.read(data))
    if url is None and not caption.strip():
        raise InvalidInput.of("url", "url is required, unless there is a caption to stand as a paragraph.")
    item = CollectionItem(kind=ItemKind.TEXT) if url is None else item_for(viewer, url)
    item.set_caption(caption, renderer.html(caption))
    return item


def _listed_item(viewer: Viewer, data: Data, place: int, renderer: CaptionRenderer) -> CollectionItem:
    try:
        refuse_unknown(data, [URL.name, CAPTION.name])
        return _new_item(viewer, data, renderer)
    except InvalidInput as error:
        raise InvalidInput.of("items", f"Item {place + 1}: {error.message}") from error


def _agree(items: Sequence[CollectionItem], visibility: str, data: Data) -> list[CollectionItem]:
    """Ask before unlisted links are given away. Returns the items that the owner has now agreed to."""
    asked = [item for item in items if given_away(item, visibility)]
    if not AGREEMENT.read(data) and asked:
        first, *others = dict.fromkeys(row for item in asked for row in given_away(item, visibility))
        named = f"“{first.title}” and {len(others)} more are" if others else f"“{first.title}” is"
        message = (
            f"{named} unlisted. {AUDIENCES[visibility]} will be able to open {'them' if others else 'it'}."
        )
        raise Conflict(message, code="unlisted_link")
    for item in asked:
        item.agreed_visibility = visibility
    return asked


def _get_item(collection: Collection, item_id: str) -> CollectionItem:
    item = items_of(collection).filter(pk=item_id).first() if ID.fullmatch(item_id) else None
    if item is None:
        raise NotFound("This collection has no item with this id. It may have been removed.")
    return item


def _move(item: CollectionItem, position: int) -> None:
    """Among its own kind: the owner's items come first, and contributions after them."""
    fellows = item.collection.items.filter(is_contribution=item.is_contribution).exclude(pk=item.pk)
    ordered = list(fellows.only("position", "collection"))
    ordered.insert(position, item)
    moved = [(place, each) for place, each in enumerate(ordered) if each.position != place]
    for place, each in moved:
        each.position = place
    CollectionItem.objects.bulk_update([each for _, each in moved], ["position"])
