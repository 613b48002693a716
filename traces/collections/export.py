"""Collections in the account export. Restored items point at the copies of their traces and studies."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import msgspec
from django.db import transaction
from msgspec import Meta, Struct

from inference.errors import InvalidInput
from inference.fields import without
from inference.format.bundle import Member
from traces.access.export import Copies, OwnedRecord, each_row, own_ids, owned_fields
from traces.access.lookup import get_visible
from traces.access.viewers import Viewer
from traces.collections.contributions import INVITE_INPUT, exercise_of
from traces.collections.editing import append
from traces.collections.links import read_link
from traces.collections.showing import given_away, items_of, own_address, show
from traces.models import Collection, CollectionItem, ItemKind, Visibility
from traces.models.collection import CAPTION_LENGTH, MAX_ITEMS, NAME_LENGTH
from traces.models.owned import AnyOwned, new_id
from traces.models.text import storable
from traces.render.captions import MAX_SECONDS, CaptionRenderer

# Over all the collections of one upload.
MAX_UPLOADED_ITEMS = 5000

Caption = Annotated[str, Meta(max_length=CAPTION_LENGTH)]


class ItemRecord(Struct):
    """It has no `url` if it is a paragraph, or its subject was deleted, or is someone else's and withheld."""

    kind: ItemKind
    caption: Caption
    is_contribution: bool
    url: str | None
    agreed_visibility: Visibility = Visibility.PRIVATE
    student_name: Annotated[str, Meta(max_length=NAME_LENGTH)] | None = None


class CollectionRecord(OwnedRecord, kw_only=True):
    """`is_open` says that it had an exercise link. The link's secret is not in the file."""

    instructions: Caption
    exercise: dict[str, Any]
    is_open: bool = False
    items: Annotated[list[ItemRecord], Meta(max_length=MAX_ITEMS)]


def collection_members(viewer: Viewer) -> Iterator[Member]:
    for collection in each_row(Collection, own_ids(Collection, viewer)):
        content = owned_fields(collection) | {
            "instructions": collection.instructions,
            "exercise": exercise_of(collection),
            "is_open": bool(collection.contribution_key),
            "items": [_item(viewer, item) for item in items_of(collection)],
        }
        name = f"collections/collection-{collection.pk}.json"
        yield Member(name, collection.created_at, [msgspec.json.encode(content)])


def _item(viewer: Viewer, item: CollectionItem) -> dict[str, object]:
    """As the API gives it to the owner, with what an `ItemRecord` adds."""
    added = {"url": own_address(item, viewer), "agreed_visibility": item.agreed_visibility}
    return vars(show(item, viewer)) | added


def restore_collections(copies: Copies, found: Sequence[str]) -> None:
    renderer = CaptionRenderer() if copies.viewer.is_operator else CaptionRenderer(4 * MAX_SECONDS)
    for name in found:
        _restore(copies, copies.bundle.record(name, CollectionRecord), renderer)


def _restore(copies: Copies, record: CollectionRecord, renderer: CaptionRenderer) -> None:
    copies.bundle.count(len(record.items), MAX_UPLOADED_ITEMS, "items of collections")
    row = copies.new(
        Collection,
        record,
        instructions=storable(record.instructions),
        exercise=json.dumps(_exercise(copies, record)),
        contribution_key=new_id() if record.is_open else "",
    )
    were_public = {copy.row.pk for copy in copies.made if copy.was_public}
    items, missing = [], 0
    for listed in record.items:
        item = _linked(copies, listed)
        missing += item is None
        if item is None and listed.is_contribution and not listed.caption:
            continue
        item = item or CollectionItem(kind=listed.kind)
        item.student_name = storable(listed.student_name or "") if item.trace else ""
        item.is_contribution = listed.is_contribution and item.kind != ItemKind.TEXT
        item.agreed_visibility = listed.agreed_visibility
        # A link that the import itself made unlisted was everyone's before, so there is nothing to ask.
        if (asked := given_away(item, row.visibility)) and were_public.issuperset(one.pk for one in asked):
            item.agreed_visibility = row.visibility
        caption = storable(listed.caption)
        item.set_caption(caption, renderer.html_or_plain(caption) if caption else "")
        items.append(item)
    with transaction.atomic():
        row.save(force_insert=True)
        append(row, items)
    if missing:
        cause = "What they showed was deleted or withheld, or is someone else's and not on this site."
        lacks = f"{missing} of its {len(record.items)} items"
        copies.warn(record, "collection", f"lacks {lacks}. {cause} Their captions are kept.")
    if not record.id:
        copies.warn(record, "collection", "is private, as the file does not say who could see it.")
    if record.is_open:
        copies.warn(record, "collection", "has a new exercise link, on its page.")


def _linked(copies: Copies, listed: ItemRecord) -> CollectionItem | None:
    if listed.kind == ItemKind.TEXT:
        return CollectionItem(kind=ItemKind.TEXT)
    with suppress(InvalidInput):
        return read_link(listed.url or "", partial(_subject, copies))
    return None


def _subject(copies: Copies, kind: type[AnyOwned], old_id: str) -> AnyOwned:
    """Its copy or, for someone else's, the original if this is the site that has it."""
    return copies.row_of(kind, old_id) or get_visible(kind, replace(copies.viewer, is_operator=False), old_id)


def _exercise(copies: Copies, record: CollectionRecord) -> object:
    """Without its model, if that is all that this site cannot take."""
    read = INVITE_INPUT["exercise"].read
    try:
        return read({"exercise": record.exercise})
    except InvalidInput as error:
        with suppress(InvalidInput):
            rest = read({"exercise": without(record.exercise, ["model"])})
            copies.warn(
                record, "collection", "has this site's default model in its exercise, as it lacks the other."
            )
            return rest
        copies.warn(record, "collection", f"comes back without its exercise. {error.message}")
        return {}
