"""`/api/collections/`, and the exercise link's own route."""

from datetime import datetime

from django.http import HttpResponse
from msgspec import Struct
from msgspec.structs import asdict
from rest_framework.request import Request

from inference.fields import Field
from traces.access.lookup import get_visible
from traces.access.viewers import Viewer
from traces.collections import contributions, editing, owner_link
from traces.collections.contributions import Invitation
from traces.collections.showing import Shown, items_of, show
from traces.models import Collection
from traces.trace.api.making import Accepted
from traces.web import lists
from traces.web.api import ApiView
from traces.web.json_responses import json_response, page_links
from traces.web.openapi import Body, Id, operation

TAG = "Collections"
COLLECTION = Field("collection_id", Id("The collection's id."))
ITEM = Field("item_id", Id("The item's id."))
KEY = Field("key", Id("The secret of the exercise link."))
CREATE_BODY = Body(editing.CREATE_INPUT, {"title": "Where GPT-2 hesitates"})
CHANGE_BODY = Body(editing.COLLECTION_CHANGE_INPUT, {"title": "Week 3"}, has_defaults=False)
ADD_BODY = Body(editing.ADD_INPUT, {"url": "/t/ID/?token=5&view=layers", "caption": "See **layer 9**."})
CHANGE_ITEM_BODY = Body(editing.CHANGE_ITEM_INPUT, {"position": 0}, has_defaults=False)
INVITE_BODY = Body(contributions.INVITE_INPUT, {"exercise": {"prompt": "Once upon a"}}, has_defaults=False)
CONTRIBUTION_BODY = Body(contributions.CONTRIBUTION_INPUT, {"prompt": "Once upon a", "max_new_tokens": 8})


class ListedCollection(lists.Listed, frozen=True):
    is_hidden: bool
    created_at: datetime


class CollectionPage(Struct, frozen=True):
    results: list[ListedCollection]
    next: str | None
    previous: str | None


class CollectionDetail(ListedCollection, frozen=True):
    """`invitation` is the open exercise link, which only the owner is given."""

    is_owner: bool
    items: list[Shown]
    invitation: Invitation | None


class CreatedCollection(CollectionDetail, frozen=True):
    """`manage_key` is given this once. Send it in X-Manage-Key to act as the collection's owner."""

    manage_key: str


class CollectionsView(ApiView):
    @operation("list_collections", TAG, {200: CollectionPage}, query=lists.ListQuery)
    def get(self, request: Request) -> HttpResponse:
        """List and search the public collections, the newest first."""
        page = lists.list_page(Collection, self.viewer, self.query)
        links = page_links(request, page.number, page.has_next)
        return json_response(CollectionPage([ListedCollection.of(row) for row in page.rows], *links))

    @operation("make_collection", TAG, {201: CreatedCollection}, errors=[409, 429], body=CREATE_BODY)
    def post(self, request: Request) -> HttpResponse:
        """Make a collection."""
        created = editing.create(self.viewer, self.body)
        detail = asdict(_detail(self.viewer, created.row, is_owner=True))
        return json_response(CreatedCollection(**detail, manage_key=created.manage_key), 201)


class CollectionView(ApiView):
    @operation("read_collection", TAG, {200: CollectionDetail}, errors=[404], path=[COLLECTION])
    def get(self, request: Request, collection_id: str) -> HttpResponse:
        """Read a collection and its items, in order."""
        row = get_visible(Collection, self.viewer, collection_id)
        return json_response(_detail(self.viewer, row, is_owner=self.viewer.owns(row)))

    @operation(
        "change_collection",
        TAG,
        {200: CollectionDetail},
        errors=[404, 409],
        body=CHANGE_BODY,
        path=[COLLECTION],
    )
    def patch(self, request: Request, collection_id: str) -> HttpResponse:
        """Change the title, the description or the visibility of your collection."""
        row = editing.change(self.viewer, collection_id, self.body)
        return json_response(_detail(self.viewer, row, is_owner=True))

    @operation("delete_collection", TAG, {204: None}, errors=[403, 404], path=[COLLECTION])
    def delete(self, request: Request, collection_id: str) -> HttpResponse:
        """Delete your collection. Its traces and studies stay."""
        editing.delete(self.viewer, collection_id)
        return HttpResponse(status=204)


class ItemsView(ApiView):
    @operation("add_item", TAG, {201: Shown}, errors=[404, 409], body=ADD_BODY, path=[COLLECTION])
    def post(self, request: Request, collection_id: str) -> HttpResponse:
        """Add a view of a trace, a comparison or a study to your collection, or a paragraph by itself."""
        item = editing.add_item(self.viewer, collection_id, self.body)
        return json_response(show(item, self.viewer), 201)


class ItemView(ApiView):
    @operation("change_item", TAG, {200: Shown}, errors=[404], body=CHANGE_ITEM_BODY, path=[COLLECTION, ITEM])
    def patch(self, request: Request, collection_id: str, item_id: str) -> HttpResponse:
        """Move an item, or change its caption."""
        item = editing.change_item(self.viewer, collection_id, item_id, self.body)
        return json_response(show(item, self.viewer))

    @operation("remove_item", TAG, {204: None}, errors=[403, 404], path=[COLLECTION, ITEM])
    def delete(self, request: Request, collection_id: str, item_id: str) -> HttpResponse:
        """Remove an item or a contribution. Its trace or study stays."""
        editing.remove_item(self.viewer, collection_id, item_id)
        return HttpResponse(status=204)


class InvitationView(ApiView):
    @operation("invite", TAG, {200: Invitation}, errors=[404], body=INVITE_BODY, path=[COLLECTION])
    def post(self, request: Request, collection_id: str) -> HttpResponse:
        """Open your collection to contributions, or change its exercise."""
        return json_response(contributions.invite(self.viewer, collection_id, self.body))

    @operation("revoke_invitation", TAG, {204: None}, errors=[403, 404], path=[COLLECTION])
    def delete(self, request: Request, collection_id: str) -> HttpResponse:
        """Revoke the exercise link. What has arrived stays."""
        contributions.revoke(self.viewer, collection_id)
        return HttpResponse(status=204)


class OwnerLinkView(ApiView):
    @operation("make_owner_link", TAG, {200: owner_link.OwnerLink}, errors=[403, 404, 409], path=[COLLECTION])
    def post(self, request: Request, collection_id: str) -> HttpResponse:
        """Get a link that makes a browser an owner of your collection, at any of the site's addresses."""
        return json_response(owner_link.make(self.viewer, collection_id))


class ExerciseView(ApiView):
    @operation("read_exercise", TAG, {200: Invitation}, errors=[404], path=[KEY])
    def get(self, request: Request, key: str) -> HttpResponse:
        """Read an exercise, and who will see what is contributed to it."""
        return json_response(contributions.invitation_for(key))

    @operation("contribute", TAG, {202: Accepted}, errors=[404, 409, 429], body=CONTRIBUTION_BODY, path=[KEY])
    def post(self, request: Request, key: str) -> HttpResponse:
        """Make a trace that joins the exercise's collection.

        Send all of its fields: the exercise's own are only a suggestion.
        """
        return json_response(Accepted.of(contributions.contribute(self.viewer, key, self.body)), 202)


def _detail(viewer: Viewer, row: Collection, *, is_owner: bool) -> CollectionDetail:
    invitation = Invitation.of(row) if is_owner and row.contribution_key else None
    items = [show(item, viewer) for item in items_of(row)]
    return CollectionDetail.of(row, is_owner=is_owner, items=items, invitation=invitation)
