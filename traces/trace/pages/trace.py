"""A trace's page, and what else shows it: the embed, the link's picture and the offline file."""

import re
from typing import Any

from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_safe

from inference.derive.scoring import was_templated
from inference.format.parts import unpacked_size
from inference.format.trace import Info
from traces import storage
from traces.access import lookup
from traces.access.lookup import get_trace
from traces.access.viewers import Viewer, viewer_of
from traces.conf import site_catalog
from traces.models import TraceRow
from traces.render.abridging import NOTE_LENGTH, clipped, fits_a_page
from traces.render.blocks import given_prompt
from traces.render.card_text import card_runs
from traces.render.facts import badges, facts
from traces.render.link_preview import link_preview_png
from traces.trace import exports
from traces.trace.derive import ways_to_continue
from traces.trace.family import original_of, samples_of, shown_family
from traces.trace.manage import LISTED_COPIES, open_copies
from traces.trace.read import Outline, outline_of, page_trace
from traces.trace.replaying import scoring_models, suggested_model
from traces.trace.reproduce import reproduce
from traces.web.responses import HTML, read_traces, revalidated
from traces.web.sharing_form import EditForm

ADVICE = {
    "model_unavailable": "Choose another model, or ask whoever runs this site to check that one.",
    "out_of_memory": "Ask for fewer tokens or layers, or choose a smaller model.",
    "time_limit": "The steps made in time are kept. Ask for fewer tokens.",
    "prompt_too_long": "Shorten the prompt, or ask for fewer new tokens.",
    "result_too_large": "Lower the setting that the message names.",
    "invalid_request": "Correct that setting.",
    "server_refused": "Correct what the server objected to.",
    "server_rate_limited": "Wait a while, then run it again.",
    **dict.fromkeys(
        ("server_unreachable", "server_key", "server_not_found", "server_no_logprobs", "server_bad_answer"),
        "Ask whoever runs this site to check that server, or choose another model.",
    ),
}
USUAL_ADVICE = "Run it again. If it fails the same way, try another model."
# Far above any request that this site runs. Past it, the request is not even read.
MAX_REPRODUCED_BYTES = 2**21


@require_safe
def trace_page(request: HttpRequest, trace_id: str) -> HttpResponseBase:
    viewer = viewer_of(request)
    row = lookup.get_trace(viewer, trace_id)
    return read_traces(request, [row], HTML, lambda: _page(request, viewer, row))


def _page(request: HttpRequest, viewer: Viewer, row: TraceRow) -> HttpResponseBase:
    outline = outline_of(row)
    context, info = _viewer_context(request, row, outline), outline.info
    samples = samples_of(viewer, row)
    labels = [badge.text for badge in context["badges"]] + context["facts"]
    lacks_insides = info.server or context["page_trace"].cannot_rerun
    context |= {
        "api": reverse("api:trace", args=[row.pk]),
        "address": request.build_absolute_uri(row.get_absolute_url()),
        "description": row.description or f"{clipped(' · '.join(labels), NOTE_LENGTH)}. {outline.excerpt}",
        "is_owner": viewer.owns(row),
        "open_copies": open_copies(viewer, row)[:LISTED_COPIES] if viewer.owns(row) else [],
        "sharing": EditForm.of(viewer, row),
        "parent": lookup.visible_parent(viewer, row),
        "original": original_of(viewer, row),
        "family": shown_family(viewer, row),
        "samples": samples,
        "have_one_prompt": len({sample.row.title for sample in samples}) == 1,
        "can_cancel_samples": any(sample.can_cancel for sample in samples),
        "aliases": scoring_models(),
        "score_model": _score_model(info),
        "inside_model": suggested_model(info)
        if lacks_insides and row.is_finished and row.step_count
        else None,
        "local_aliases": site_catalog().local_aliases,
        "was_templated": was_templated(info),
        "continuing": ways_to_continue(row, info, outline.token_count),
        "can_run_again": info.params is not None,
        "cannot_export": outline.cannot_export,
        **_reproduce_context(request, row),
    }
    return render(request, "traces/trace.html", context)


@require_safe
@xframe_options_exempt
# No list of sources can match a page opened from a file, so the directive is left out.
@csp_replace({"frame-ancestors": None})  # type: ignore[arg-type]  # Its stub allows no URL arguments.
def embed(request: HttpRequest, trace_id: str) -> HttpResponseBase:
    row = lookup.get_trace(viewer_of(request), trace_id)
    return read_traces(
        request,
        [row],
        HTML,
        lambda: render(request, "traces/embed.html", _viewer_context(request, row, outline_of(row))),
    )


def asked_token(request: HttpRequest, name: str = "token") -> int | None:
    """As the page's script reads it: anything but a whole number is no selection."""
    return int(text) if re.fullmatch("[0-9]{1,15}", text := request.GET.get(name, "")) else None


def _viewer_context(request: HttpRequest, row: TraceRow, outline: Outline) -> dict[str, Any]:
    """What the page and the embed share."""
    info = outline.info
    return {
        "row": row,
        "title": row.title,
        "note": row.description,
        "info": info,
        "prompt": info.prompt,
        "given": None if outline.prompt_length else given_prompt(info),
        "is_prompt_cut": outline.is_prompt_cut,
        "facts": facts(info),
        "badges": badges(info),
        "warnings": outline.warnings,
        "summary": outline.summary if row.is_finished else None,
        "advice": ADVICE.get(row.error_code, USUAL_ADVICE),
        "page_trace": page_trace(row, outline, outline.window_around(asked_token(request))),
    }


def _score_model(info: Info) -> str:
    """The trace's own model if it is here and can score."""
    return info.model.alias if info.model.alias in scoring_models() else suggested_model(info)


def _reproduce_context(request: HttpRequest, row: TraceRow) -> dict[str, Any]:
    if (asked := storage.read_blob(row, "request")) is None:
        return {}
    if unpacked_size(asked) + unpacked_size(storage.read_blob(row, "info") or b"") > MAX_REPRODUCED_BYTES:
        return {"is_request_long": True}
    found = reproduce(row, request.build_absolute_uri("/"))
    is_long = found is not None and not (fits_a_page(found.curl) and fits_a_page(found.command))
    return {"reproduction": found, "is_request_long": is_long}


@require_safe
def link_preview(request: HttpRequest, trace_id: str) -> HttpResponseBase:
    row = get_trace(viewer_of(request), trace_id)
    return revalidated(request, [row], lambda: _picture(row))


def _picture(row: TraceRow) -> HttpResponse:
    outline = outline_of(row)
    info = outline.info if outline.token_count else None
    if preview := storage.load_previews([row]).get(row.pk):
        shown = card_runs(preview.prompt_tokens, preview.steps, preview.is_prompt_cut, row.title)
        picture = link_preview_png(row.title, info, shown, is_cut=preview.are_steps_cut)
    else:
        picture = link_preview_png(row.title, info, [])
    return HttpResponse(picture, content_type="image/png")


@require_safe
def offline(request: HttpRequest, trace_id: str) -> HttpResponseBase:
    row = lookup.get_trace(viewer_of(request), trace_id)
    lookup.require_ended(row)
    return exports.download(request, row, exports.offline_page, HTML, "html")
