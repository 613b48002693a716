"""The list of calls: getting a key, watching calls arrive, deleting them and making a study of them."""

import time
from dataclasses import dataclass, replace
from datetime import timedelta

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from inference.errors import HeatmapError, InvalidInput
from inference.fields import Choice, declare, parse_query
from traces.access import quota
from traces.access.kinds import kind_of
from traces.access.lookup import ID
from traces.access.viewers import Viewer, viewer_of
from traces.calls.cases import MAX_CASES, study_of
from traces.calls.starting import issue_key, starting_context
from traces.calls.summary import summaries_of
from traces.errors import DiskFull, Forbidden, status_of
from traces.models import TraceRow, Visibility
from traces.studies.pages import study_form
from traces.trace import queue
from traces.web.browser import forget_history
from traces.web.lists import TraceQuery, found, list_page

FILTERS = ("q", "model", "within", "since", "until")
PERIODS = {
    "hour": ("Last hour", timedelta(hours=1)),
    "day": ("Last 24 hours", timedelta(days=1)),
    "week": ("Last 7 days", timedelta(days=7)),
}
# Each batch is a transaction, so that no deletion holds up the site. What is left after the time stays.
DELETED_AT_ONCE, DELETING_SECONDS = 100, 15


@dataclass(frozen=True, kw_only=True)
class CallsQuery(TraceQuery):
    within: str = declare(Choice(choices=("any", *PERIODS, "between")), "any")


def _filters(values: QueryDict) -> dict[str, str]:
    return {name: value for name in FILTERS if (value := values.get(name))}


def _query_of(values: QueryDict) -> CallsQuery:
    query = replace(parse_query(CallsQuery, values), mine=True, calls=True, ordering="-created_at")
    if query.within in PERIODS:
        return replace(query, since=timezone.now() - PERIODS[query.within][1], until=None)
    return replace(query, within="between") if query.since or query.until else query


@require_http_methods(["GET", "HEAD", "POST"])
def calls(request: HttpRequest) -> HttpResponse:
    """A POST makes a key, which this very response shows: a redirect would have to keep it somewhere."""
    query, key, refusal, status = _query_of(request.GET), None, None, 200
    if request.method == "POST":
        try:
            key, status = issue_key(request), 201
        except HeatmapError as error:
            refusal, status = error.message, status_of(error)
    viewer = Viewer(user_id=key.user_id) if key else viewer_of(request)
    page = list_page(TraceRow, viewer, query)
    own = found(kind_of(TraceRow), viewer, TraceQuery(mine=True, calls=True))
    models = list(own.order_by("model_label").values_list("model_label", flat=True).distinct())
    context = {
        "query": query,
        "filters": _filters(request.GET),
        "page": page,
        "calls": list(zip(page.rows, summaries_of(page.rows), strict=True)),
        "has_calls": bool(models),
        "models": list(filter(None, dict.fromkeys([*models, query.model]))),
        "periods": {name: label for name, (label, _) in PERIODS.items()},
        "refusal": refusal,
        "not_kept": _refusal_to_keep(viewer) if viewer.user_id else None,
        **starting_context(request, viewer, key),
    }
    return render(request, "calls/calls.html", context, status=status)


def _refusal_to_keep(viewer: Viewer) -> str | None:
    try:
        quota.require_room(viewer)
    except (Forbidden, DiskFull) as error:
        return error.message
    return None


@require_POST
def delete(request: HttpRequest) -> HttpResponse:
    chosen, count, started = _chosen(viewer_of(request), request.POST), 0, time.monotonic()
    while (rows := list(chosen[:DELETED_AT_ONCE])) and time.monotonic() - started < DELETING_SECONDS:
        for row in rows:
            if not row.is_finished:
                queue.remove(row)
        TraceRow.objects.filter(pk__in=[row.pk for row in rows]).delete()
        count += len(rows)
    rest = " There were too many for one go, so some remain." if rows else ""
    messages.success(request, f"Deleted {count:,} call{pluralize(count)}.{rest}")
    response = redirect(reverse("calls", query=_filters(request.POST)))
    forget_history(response)
    return response


@require_safe
def new_study(request: HttpRequest) -> HttpResponse:
    """The form for a study, with the chosen calls as its cases. It is private, as they are."""
    viewer = viewer_of(request)
    rows = list(_chosen(viewer, request.GET)[: MAX_CASES + 1])
    try:
        start, notes = study_of(rows)
    except InvalidInput as error:
        messages.warning(request, error.message)
        return redirect("calls")
    for note in notes:
        messages.info(request, note)
    return study_form(request, start, {"title": "Recorded calls", "visibility": Visibility.PRIVATE})


def _chosen(viewer: Viewer, values: QueryDict) -> QuerySet[TraceRow]:
    """The ticked calls. With `all`, every one that matches, up to the newest that the list had shown."""
    rows = found(kind_of(TraceRow), viewer, _query_of(values)).order_by("-created_at")
    ticked = rows.filter(pk__in=[pk for pk in values.getlist("call") if ID.fullmatch(pk)])
    newest = ticked.first() if values.get("all") else None
    return rows.filter(created_at__lte=newest.created_at) if newest else ticked
