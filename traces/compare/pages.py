"""Two traces side by side; before that, a way to choose them and a wait for them to finish."""

import re
from dataclasses import dataclass

from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_safe

from inference.errors import HeatmapError
from inference.format.summary import Summary
from traces.access.lookup import get_trace
from traces.access.viewers import Viewer, viewer_of
from traces.compare.names import LETTERS, Name
from traces.compare.service import compare_page
from traces.errors import Conflict, NotFound, status_of
from traces.models import TraceRow, Visibility
from traces.render.blocks import GivenPrompt, given_prompt
from traces.render.facts import Badge, badges, facts
from traces.render.page_trace import PageTrace
from traces.trace.family import compare_url
from traces.trace.pages.trace import asked_token
from traces.web.form_errors import failure_with_labels
from traces.web.lists import GalleryQuery, list_page
from traces.web.responses import HTML, read_traces

LINK = re.compile(r"/t/([\w-]+)")
OPEN_TO_CLOSED = [Visibility.PUBLIC.value, Visibility.UNLISTED.value, Visibility.PRIVATE.value]


@dataclass(frozen=True)
class Side:
    letter: str
    name: Name
    row: TraceRow
    trace: PageTrace
    facts: list[str]
    badges: list[Badge]
    summary: Summary
    # A prompt that has no tokens to show.
    given: GivenPrompt | None


@require_safe
def compare(request: HttpRequest) -> HttpResponseBase:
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
        return read_traces(request, [a, b], HTML, lambda: _comparison(request, a, b), in_full=True)
    except HeatmapError as error:
        return _picker(request, viewer, chosen, error)


@require_safe
@xframe_options_exempt
@csp_replace({"frame-ancestors": None})
def embed(request: HttpRequest) -> HttpResponseBase:
    a, b = (_comparable(viewer_of(request), request.GET.get(letter, ""), letter) for letter in "ab")
    return read_traces(request, [a, b], HTML, lambda: _comparison(request, a, b, is_embed=True), in_full=True)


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
        cause = failure_with_labels(row.error_message) or f"It is {row.status}."
        raise Conflict(f"Trace {letter.upper()} has no steps to compare. {cause}")
    return row


def _picker(
    request: HttpRequest, viewer: Viewer, chosen: dict[str, TraceRow], error: HeatmapError | None = None
) -> HttpResponse:
    mine = [row for row in list_page(TraceRow, viewer, GalleryQuery(mine=True)).rows if row.step_count]
    listed = list_page(TraceRow, viewer, GalleryQuery()).rows if viewer.may_browse else []
    public = [row for row in listed if row not in mine]
    linked = [row for row in dict.fromkeys(chosen.values()) if row not in mine + public]
    context = {
        "groups": [("From the link", linked), ("Mine", mine), ("In the gallery", public)],
        "choices": [(letter, chosen.get(letter), request.GET.get(f"{letter}_link", "")) for letter in "ab"],
        "error": error,
    }
    return render(request, "traces/compare_picker.html", context, status=status_of(error) if error else 200)


def _comparison(
    request: HttpRequest, row_a: TraceRow, row_b: TraceRow, *, is_embed: bool = False
) -> HttpResponse:
    compared = compare_page(
        row_a,
        row_b,
        *(asked_token(request, name) for name in ("token", "token_b", "studied", "studied_count")),
        names_view="view" in request.GET,
    )
    page, comparison = compared.page, compared.page.comparison
    a = _side("a", page.names["a"], row_a, page.a, comparison.summary_a)
    b = _side("b", page.names["b"], row_b, page.b, comparison.summary_b)
    is_named = (a.name, b.name) != LETTERS
    context = {
        "a": a,
        "b": b,
        "sides": [a, b],
        # A comparison opens only for those who can see both sides.
        "closest": max(
            a, b, key=lambda side: (side.row.is_hidden, OPEN_TO_CLOSED.index(side.row.visibility))
        ),
        "heading": f"Compare: {a.name.label} vs. {b.name.label}" if is_named else "Compare",
        "headline": compared.headline,
        "largest": compared.largest,
        "comparison": comparison,
        "page": page,
        "is_embed": is_embed,
    }
    return render(request, "traces/compare.html", context)


def _side(letter: str, name: Name, row: TraceRow, trace: PageTrace, summary: Summary) -> Side:
    assert trace.info is not None
    given = None if trace.prompt_length else given_prompt(trace.info)
    return Side(letter, name, row, trace, facts(trace.info), badges(trace.info), summary, given)
