"""A trace's page, and the embed that shows the same in another site's."""

from typing import Any

from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_safe

from inference.format.summary import summarize
from inference.format.trace import Info, Trace
from traces.conf import site_catalog
from traces.forms.sharing import SharingForm
from traces.models import TraceRow
from traces.rendering.facts import badges, caption, facts
from traces.rendering.page_trace import PageTrace
from traces.services import content
from traces.services.access import lookup
from traces.services.access.viewers import viewer_of
from traces.services.describe import info_before_start, warnings_of
from traces.services.exports import cannot_export_json
from traces.services.lineage import relatives_of
from traces.services.replaying import cannot_rerun
from traces.services.reproduce import reproduce
from traces.views.tree import nest

ADVICE = {
    "model_unavailable": "Choose another model, or ask whoever runs this site to check that one.",
    "out_of_memory": "Ask for fewer tokens, layers or probes, or choose a smaller model.",
    "time_limit": "The steps made in time are kept. Ask for fewer tokens or probes.",
    "prompt_too_long": "Shorten the prompt, or ask for fewer new tokens.",
    "result_too_large": "Lower what it names.",
    "invalid_request": "Correct that setting.",
}
USUAL_ADVICE = "Run it again. If it fails the same way, try another model."


@require_safe
def trace_page(request: HttpRequest, trace_id: str) -> HttpResponse:
    viewer = viewer_of(request)
    row = lookup.get_trace(viewer, trace_id)
    context = _viewer_context(row)
    info: Info = context["info"]
    relatives = relatives_of(viewer, row)
    aliases = list(site_catalog().entries)
    labels = [badge.text for badge in context["badges"]] + context["facts"]
    context |= {
        "api": reverse("api:trace", args=[row.pk]),
        "address": request.build_absolute_uri(row.get_absolute_url()),
        "description": f"{' · '.join(labels)}. {((info.prompt or '')[-80:] + info.text[:120]).strip()}",
        "is_owner": viewer.owns(row),
        "sharing": SharingForm(viewer, initial={"title": row.title, "visibility": row.visibility}),
        "parent": lookup.visible_parent(viewer, row),
        "family": nest(relatives) if len(relatives) > 1 else None,
        "aliases": aliases,
        "other_model": next((a for a in [site_catalog().default, *aliases] if a != info.model.alias), None),
        "can_run_again": info.params is not None,
        "cannot_export": cannot_export_json(row),
        "reproduction": reproduce(row, request.build_absolute_uri("/")),
    }
    return render(request, "traces/trace.html", context)


@require_safe
@xframe_options_exempt
# No list of sources can match a page opened from a file, so the directive is left out.
@csp_replace({"frame-ancestors": None})  # type: ignore[arg-type]  # Its stub allows no URL arguments.
def embed(request: HttpRequest, trace_id: str) -> HttpResponse:
    row = lookup.get_trace(viewer_of(request), trace_id)
    return render(request, "traces/embed.html", _viewer_context(row))


def _viewer_context(row: TraceRow) -> dict[str, Any]:
    """What the page and the embed share. Before the prompt is read, the request stands in for the trace."""
    parts = content.part_names(row)
    trace = content.text_so_far(row)
    info = trace.info if trace else info_before_start(row, content.request_of(row))
    return {
        "row": row,
        "title": row.title,
        "trace": trace,
        "info": info,
        "prompt": info.prompt,
        "facts": facts(info),
        "badges": badges(info),
        "warnings": warnings_of(info),
        "summary": summarize(trace.steps) if trace and row.is_finished else None,
        "advice": ADVICE.get(row.error_code, USUAL_ADVICE),
        "page_trace": _page_trace(row, trace, info, parts),
    }


def _page_trace(row: TraceRow, trace: Trace | None, info: Info, parts: list[str]) -> PageTrace:
    return PageTrace(
        id=row.pk,
        title=row.title,
        caption=caption(info),
        status=row.status,
        info=trace.info if trace else None,
        tokens=trace.tokens if trace else [],
        prompt_length=len(trace.prompt_tokens) if trace else 0,
        parts=parts,
        cannot_rerun=cannot_rerun(info),
    )
