"""Reading and changing one trace. Only a probe that it does not store needs a worker."""

from collections.abc import Callable
from dataclasses import dataclass

from django.http import HttpResponse, HttpResponseBase
from rest_framework.request import Request

from inference.fields import MAX_INDEX, Choice, Field, Integer, declare
from inference.format.parts import PART_TYPES, Chunks, pack_chunks
from inference.questions import ENTRIES
from traces.access.lookup import get_trace
from traces.models import TraceRow
from traces.trace import manage
from traces.trace.api.questions import Waiting, answer_response
from traces.trace.describe import Progress, TraceDetail, detail_chunks, progress_chunks
from traces.trace.family import Family, family_of
from traces.trace.read import RangeQuery, part_between, question_for_part
from traces.web.api import ApiView
from traces.web.json_responses import json_response, stored_json_response
from traces.web.openapi import JSON, Body, operation
from traces.web.responses import read_traces, revalidated

CHANGE_BODY = Body(manage.TRACE_CHANGE_INPUT, {"title": "Where the cat sat"}, has_defaults=False)
PART = Field("name", Choice("The part.", choices=tuple(PART_TYPES)))


@dataclass(frozen=True)
class StepsQuery(RangeQuery):
    after: int = declare(
        Integer("Leave out the steps up to and including this one.", minimum=-1, maximum=MAX_INDEX), -1
    )


class TraceView(ApiView):
    @operation("read_trace", "Read", {200: TraceDetail}, query=RangeQuery)
    def get(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Read a trace's state, parameters, prompt and text."""
        row = get_trace(self.viewer, trace_id)
        return _whole_text(request, row, lambda: detail_chunks(self.viewer, row, self.query.within))

    @operation("change_trace", "Manage", {200: TraceDetail}, body=CHANGE_BODY)
    def patch(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Change the title, the description or the visibility of your trace."""
        row = manage.change(self.viewer, trace_id, self.body)
        return _whole_text(request, row, lambda: detail_chunks(self.viewer, row))

    @operation("delete_trace", "Manage", {204: None}, errors=[403])
    def delete(self, request: Request, trace_id: str) -> HttpResponse:
        """Delete your trace. Its branches stay whole."""
        manage.delete(self.viewer, trace_id)
        return HttpResponse(status=204)


class CancelView(ApiView):
    @operation("cancel_trace", "Manage", {200: TraceDetail}, errors=[403, 409])
    def post(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Stop your trace, and keep the steps made so far.

        One that is generating stops at its next token, so its status may still read `running`.
        """
        row = manage.cancel(self.viewer, trace_id)
        return _whole_text(request, row, lambda: detail_chunks(self.viewer, row))


class StepsView(ApiView):
    @operation("read_steps", "Read", {200: Progress}, query=StepsQuery)
    def get(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Read the steps, also while the trace runs."""
        row = get_trace(self.viewer, trace_id)
        within = range(max(self.query.start, self.query.after + 1), self.query.end)
        return _whole_text(request, row, lambda: progress_chunks(row, within))


class PartView(ApiView):
    @operation(
        "read_part",
        "Read",
        {200: {"type": ["object", "array"]}, 202: Waiting},
        errors=[409, 429],
        path=[PART],
        query=RangeQuery,
    )
    def get(self, request: Request, trace_id: str, name: str) -> HttpResponseBase:
        """Read one part, such as the candidates or the logit lens.

        A probe that a local model's trace does not store is computed for the tokens that are asked for.
        """
        row, within = get_trace(self.viewer, trace_id), self.query.within
        if kind := question_for_part(row, name):
            return answer_response(self, ENTRIES[kind], kind.query_type(within.start, within.stop), [row])

        def respond() -> HttpResponseBase:
            return stored_json_response(request, part_between(row, name, within))

        is_cut = within != range(MAX_INDEX)
        return revalidated(request, [row], lambda: read_traces(request, [row], JSON, respond, in_full=is_cut))


class FamilyView(ApiView):
    @operation("read_family", "What if", {200: Family})
    def get(self, request: Request, trace_id: str) -> HttpResponse:
        """Read the tree of parents, branches and fellow samples that you may see."""
        return json_response(family_of(self.viewer, get_trace(self.viewer, trace_id)))


def _whole_text(request: Request, row: TraceRow, read: Callable[[], Chunks]) -> HttpResponseBase:
    """An answer that is made from all of the trace's tokens. A long one is kept packed while it is sent."""

    def respond() -> HttpResponseBase:
        if row.is_finished and row.is_long:
            return stored_json_response(request, pack_chunks(read()))
        return HttpResponse(b"".join(read()), content_type=JSON)

    return read_traces(request, [row], JSON, respond, in_full=True)
