"""On-demand probes: one view for every entry of `inference.questions.TABLE`.

Each answers 202 with Retry-After until a worker has computed the result, which is then kept.
"""

import inspect
import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, ClassVar

from django.http import HttpResponse, HttpResponseBase
from django.urls import URLPattern, path
from msgspec import Struct
from rest_framework.request import Request

from inference.fields import fields_of, refuse_unknown
from inference.questions import TABLE, Entry
from inference.questions.parts import PartQuestion
from traces.access.lookup import get_trace
from traces.models import Stage, TraceRow
from traces.trace import questions
from traces.web.api import ApiView
from traces.web.json_responses import json_response, stored_json_response
from traces.web.openapi import TRACE_ID, Body, File, operation
from traces.web.responses import revalidated

BINARY = "application/octet-stream"
PLACEHOLDER = re.compile(r"\{(\w+)\}")
WAITING_FOR: dict[str, str] = {
    Stage.QUEUED: "Waiting for its turn with the model.",
    Stage.DOWNLOADING: "The model is being downloaded.",
    Stage.LOADING: "The model is being loaded.",
}


class Waiting(Struct, frozen=True):
    """Repeat the request after the seconds in Retry-After. `progress` is from 0 to 1, for a sweep."""

    status: str
    message: str
    worker_available: bool
    progress: float


class QuestionView(ApiView):
    entry: ClassVar[Entry]

    def answer(self) -> HttpResponseBase:
        rows = self.rows()
        return answer_response(self, self.entry, self.query, rows)

    def rows(self) -> list[TraceRow]:
        ids = [self.kwargs["trace_id"]] if self.entry.traces == 1 else [self.query.a, self.query.b]
        return [get_trace(self.viewer, trace_id) for trace_id in ids]


def answer_response(view: ApiView, entry: Entry, query: Any, rows: list[TraceRow]) -> HttpResponseBase:
    def respond() -> HttpResponseBase:
        outcome = questions.ask(view.viewer, entry.question, query, *rows)
        if isinstance(outcome, questions.Pending):
            return waiting_response(outcome)
        if entry.question.answer_type is not bytes:
            return stored_json_response(view.request, outcome.blob)
        file = PurePosixPath(str(entry.route).format(**vars(query))).name
        disposition = f'attachment; filename="{rows[0].pk}-{file}"'
        return HttpResponse(outcome.value, content_type=BINARY, headers={"Content-Disposition": disposition})

    return revalidated(view.request, rows, respond)


def question_routes() -> list[URLPattern]:
    """A part's question has no view of its own: `PartView` asks it where the part is not stored."""
    own = [entry for entry in TABLE if not issubclass(entry.question, PartQuestion)]
    return [_route(entry, entry.route) for entry in own if entry.route is not None]


def _route(entry: Entry, route: str) -> URLPattern:
    """A subclass for each entry, since OpenAPI reads a route's description from its view's method."""
    kind = entry.question
    in_path = [fields_of(kind.query_type)[name] for name in PLACEHOLDER.findall(route)]
    if entry.traces == 1:
        route, in_path = f"traces/{{trace_id}}/{route}", [TRACE_ID, *in_path]

    class View(QuestionView):
        @operation(
            entry.operation_id or f"read_{entry.name}",
            entry.section,
            {200: File(BINARY) if kind.answer_type is bytes else kind.answer_type, 202: Waiting},
            errors=(404, 409, 429),
            query=kind.query_type,
            path=in_path,
            docstring=inspect.getdoc(kind.query_type),
        )
        def get(self, request: Request, **_: Any) -> HttpResponseBase:
            return self.answer()

    class SweepView(View):
        @operation(
            f"abandon_{entry.name}",
            entry.section,
            {204: None},
            errors=(403, 404, 409),
            query=kind.query_type,
            path=in_path,
        )
        def delete(self, request: Request, **_: Any) -> HttpResponse:
            """Stop this sweep, if you started it and it is still running."""
            rows = self.rows()
            questions.abandon(self.viewer, kind, self.query, *rows)
            return HttpResponse(status=204)

    class ServedView(SweepView):
        @operation(
            f"start_{entry.name}",
            entry.section,
            {200: kind.answer_type, 202: Waiting},
            errors=(404, 409, 429),
            body=Body(fields_of(kind.query_type), has_defaults=False),
            query=kind.query_type,
            path=in_path,
        )
        def post(self, request: Request, **_: Any) -> HttpResponseBase:
            """Start this sweep, also for a model behind a server.

            There each sample is a call, under the model's `access` and `daily_tokens`. The parameters may be
            in the query or in the body. A sweep that is running, or has ended, is not started again.
            """
            rows, declared = self.rows(), fields_of(kind.query_type)
            refuse_unknown(self.body, declared)
            query = replace(self.query, **{name: declared[name].read(self.body) for name in self.body})
            outcome = questions.ask(self.viewer, kind, query, *rows, may_pay=True)
            if isinstance(outcome, questions.Pending):
                return waiting_response(outcome)
            return stored_json_response(request, outcome.blob)

    View.entry = entry
    view = ServedView if entry.takes_served else SweepView if kind.is_sweep else View
    return path(PLACEHOLDER.sub(r"<str:\1>", route), view.as_view(), name=entry.name.replace("_", "-"))


def waiting_response(pending: questions.Pending) -> HttpResponse:
    if pending.worker_available:
        message, seconds = WAITING_FOR.get(pending.stage, "The model is working this out."), "1"
        if pending.stage == Stage.QUEUED and pending.progress:
            message = "Partly done. It goes on after the model’s other work."
    else:
        message, seconds = "No worker that serves this model is running. This waits until one is.", "2"
    status = "queued" if pending.stage == Stage.QUEUED else "running"
    return json_response(
        Waiting(status, message, pending.worker_available, pending.progress), 202, {"Retry-After": seconds}
    )
