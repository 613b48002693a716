from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from traces.access.lookup import get_visible
from traces.access.viewers import viewer_of
from traces.collections.contributions import Invitation, exercise_of
from traces.collections.showing import display, items_of
from traces.gallery.cards import cards_of
from traces.models import Collection
from traces.render.link_preview import collection_preview_png
from traces.trace.forms import TraceForm
from traces.web.sharing_form import EditForm


@require_safe
def collection(request: HttpRequest, collection_id: str) -> HttpResponse:
    viewer = viewer_of(request)
    row = get_visible(Collection, viewer, collection_id)
    is_owner, displayed = viewer.owns(row), display(items_of(row), viewer)
    exercise = exercise_of(row) if is_owner else {}
    invitation = Invitation.of(row) if is_owner and row.contribution_key else None
    api = reverse("api:collection", args=[row.pk])
    context = {
        "row": row,
        "is_owner": is_owner,
        "items": [each for each in displayed if not each.shown.is_contribution],
        "contributions": [each for each in displayed if each.shown.is_contribution],
        "invitation": invitation,
        "invitation_address": invitation and request.build_absolute_uri(invitation.url),
        "address": request.build_absolute_uri(row.get_absolute_url()),
        "description": row.description or "A collection of views of what language models considered.",
        "sharing": EditForm.of(viewer, row),
        "exercise": TraceForm(viewer, initial=exercise, auto_id="exercise-%s"),
        "page": {"title": row.title, "api": api, "is_owner": is_owner, "exercise": exercise},
    }
    return render(request, "collections/collection.html", context)


@require_safe
@never_cache
def link_preview(request: HttpRequest, collection_id: str) -> HttpResponse:
    (card,) = cards_of([get_visible(Collection, viewer_of(request), collection_id)])
    picture = collection_preview_png(card.row.title, card.item_count, card.titles)
    return HttpResponse(picture, content_type="image/png")
