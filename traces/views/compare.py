"""Two traces side by side; before that, a way to choose them and a wait for them to finish."""

import re
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from inference.errors import HeatmapError
from inference.format.summary import Summary
from inference.format.trace import Trace
from traces.models import TraceRow
from traces.rendering.facts import Badge, badges, caption, facts
from traces.rendering.page_trace import PageTrace
from traces.services import content
from traces.services.access.lookup import get_trace, load_ended
from traces.services.access.viewers import Viewer, viewer_of
from traces.services.comparing import Compared, compare_traces, compare_url
from traces.services.errors import Conflict, NotFound, status_of
from traces.services.gallery import GalleryQuery, list_traces

LINK = re.compile(r"/t/([\w-]+)")


@dataclass(frozen=True)
class Side:
    letter: str
    row: TraceRow
    trace: Trace
    facts: list[str]
    badges: list[Badge]
    summary: Summary


@require_safe
def compare(request: HttpRequest) -> HttpResponse:
    viewer = viewer_of(request)
    chosen: dict[str, TraceRow] = {}
    try:
        for letter in "ab":
            if trace_id := _asked_id(request, letter):
                chosen[letter] = _comparable(viewer, trace_id, letter)
        if len(chosen) < 2:
            return _picker(request, viewer, chosen)
        a, b = chosen.values()
        if "a_link" in request.GET or "b_link" in request.GET:
            return redirect(compare_url(a, b))
        if unfinished := [row for row in (a, b) if not row.is_finished]:
            context = {"unfinished": unfinished, "ids": [row.pk for row in unfinished]}
            return render(request, "traces/compare_waiting.html", context)
        return _comparison(request, compare_traces(viewer, a.pk, b.pk))
    except HeatmapError as error:
        return _picker(request, viewer, chosen, error)


def _asked_id(request: HttpRequest, letter: str) -> str:
    """A pasted link or id goes before the choice from the list."""
    text = request.GET.get(f"{letter}_link", "").strip() or request.GET.get(letter, "")
    return link[1] if (link := LINK.search(text)) else text


def _comparable(viewer: Viewer, trace_id: str, letter: str) -> TraceRow:
    """The trace, if it has steps or may yet get some. A refusal says which of the two it is about."""
    try:
        row = get_trace(viewer, trace_id)
    except NotFound as error:
        raise NotFound(f"Trace {letter.upper()}: {error.message}") from error
    if row.is_finished and not row.step_count:
        cause = row.error_message or f"It is {row.status}."
        raise Conflict(f"Trace {letter.upper()} has no steps to compare. {cause}")
    return row


def _picker(
    request: HttpRequest, viewer: Viewer, chosen: dict[str, TraceRow], error: HeatmapError | None = None
) -> HttpResponse:
    mine = [row for row in list_traces(viewer, GalleryQuery(mine=True)).rows if row.step_count]
    public = [row for row in list_traces(viewer, GalleryQuery()).rows if row not in mine]
    linked = [row for row in dict.fromkeys(chosen.values()) if row not in mine + public]
    context = {
        "groups": [("From the link", linked), ("Mine", mine), ("In the gallery", public)],
        "choices": [(letter, chosen.get(letter), request.GET.get(f"{letter}_link", "")) for letter in "ab"],
        "error": error,
    }
    return render(request, "traces/compare_picker.html", context, status=status_of(error) if error else 200)


def _comparison(request: HttpRequest, compared: Compared) -> HttpResponse:
    comparison = compared.comparison
    a, b = _side("a", compared.a, comparison.summary_a), _side("b", compared.b, comparison.summary_b)
    context = {
        "a": a,
        "b": b,
        "sides": [a, b],
        "comparison": comparison,
        "page": {"a": _page_trace(a), "b": _page_trace(b), "comparison": comparison},
    }
    return render(request, "traces/compare.html", context)


def _side(letter: str, row: TraceRow, summary: Summary) -> Side:
    trace = load_ended(row)
    return Side(letter, row, trace, facts(trace.info), badges(trace.info), summary)


def _page_trace(side: Side) -> PageTrace:
    row, trace = side.row, side.trace
    return PageTrace(
        id=row.pk,
        title=row.title,
        caption=caption(trace.info),
        status=row.status,
        info=trace.info,
        tokens=trace.tokens,
        prompt_length=len(trace.prompt_tokens),
        parts=content.part_names(row),
    )
