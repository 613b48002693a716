"""A collection's page, and the form for a trace that joins one."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from inference.errors import HeatmapError
from inference.fields import without
from traces.access.lookup import get_visible
from traces.access.viewers import viewer_of
from traces.collections import contributions
from traces.collections.contributions import Invitation, exercise_of
from traces.collections.kind import CollectionKind
from traces.collections.owner_link import network_address
from traces.collections.showing import display, items_of
from traces.collections.tally import tally_of
from traces.errors import DeadLink, status_of
from traces.models import Collection, TraceRow
from traces.models.collection import NAME_LENGTH
from traces.models.owned import EXAMPLES_CLIENT
from traces.render.link_preview import collection_preview_png
from traces.render.text import printable
from traces.trace.forms import TraceForm
from traces.trace.pages.new import NewTracePage
from traces.web.sharing_form import EditForm

# A contribution is one unlisted trace.
NOT_CONTRIBUTED = ("samples", "visibility")


@require_safe
def collection(request: HttpRequest, collection_id: str) -> HttpResponse:
    viewer = viewer_of(request)
    row = get_visible(Collection, viewer, collection_id)
    is_owner, displayed = viewer.owns(row), display(items_of(row), viewer)
    exercise = exercise_of(row) if is_owner else {}
    invitation = Invitation.of(row) if is_owner and row.contribution_key else None
    api = reverse("api:collection", args=[row.pk])
    contributed = [each for each in displayed if each.shown.is_contribution]
    context = {
        "row": row,
        "is_owner": is_owner,
        "is_tour": row.client == EXAMPLES_CLIENT,
        "items": [each for each in displayed if not each.shown.is_contribution],
        "contributions": contributed,
        "tally": tally_of(contributed) if is_owner else None,
        "network_address": network_address(request) if is_owner else "",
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
    (card,) = CollectionKind().cards([get_visible(Collection, viewer_of(request), collection_id)])
    picture = collection_preview_png(card.row.title, card.item_count, card.titles)
    return HttpResponse(picture, content_type="image/png")


@require_http_methods(["GET", "HEAD", "POST"])
def new_trace(request: HttpRequest) -> HttpResponse:
    return ExercisePage(request).respond()


class ExercisePage(NewTracePage):
    """The form, with the exercise that its trace will join, if any, or else why it cannot."""

    invitation: Invitation | None = None
    dead_link: DeadLink | None = None

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        key = request.GET.get("exercise")
        if self.source is not None and not key:
            # A contribution that is run again joins the same collection, unless an empty key opts out.
            key = None if key == "" else contributions.key_used_for(self.viewer, self.source.row)
        try:
            self.invitation = None if key is None else contributions.invitation_for(key)
        except DeadLink as error:
            # A form that was filled in is shown again, so that its text is not lost.
            if request.method != "POST" and self.source is None:
                raise
            self.dead_link = error

    def initial(self) -> dict[str, Any]:
        if self.invitation and not self.source:
            return contributions.form_values(self.invitation.exercise)
        return super().initial()

    def run(self, values: dict[str, Any]) -> TraceRow | None:
        if self.invitation is None:
            return None if self.dead_link else super().run(values)
        try:
            data = {**without(values, NOT_CONTRIBUTED), "student_name": self._student_name()}
            created = contributions.contribute(self.viewer, self.invitation.key, data)
        except DeadLink as error:
            self.invitation, self.dead_link = None, error
            return None
        messages.success(self.request, f"Your trace has joined “{printable(self.invitation.title)}”.")
        return created.row

    def render(
        self, form: TraceForm, context: dict[str, Any], refusal: HeatmapError | None = None
    ) -> HttpResponse:
        invitation, source = self.invitation, self.source
        if invitation:
            form.leave_out(*NOT_CONTRIBUTED)
        context |= {
            "invitation": invitation,
            "dead_link": self.dead_link,
            "student_name": self._student_name() if invitation else "",
            "name_length": NAME_LENGTH,
            "address_alone": reverse(
                "new", query={"from": source.row.pk, "exercise": ""} if source else None
            ),
            "must_sign_in": invitation
            and not contributions.may_contribute(self.viewer, invitation.visibility),
        }
        response = super().render(form, context, refusal)
        if self.dead_link and self.request.method == "POST":
            response.status_code = status_of(self.dead_link)
        return response

    def _student_name(self) -> str:
        """As it was typed, or as it was given with the trace that is run again."""
        if self.request.method == "POST" or self.source is None:
            return self.request.POST.get("student_name", "")
        return contributions.name_given_with(self.viewer, self.source.row)
