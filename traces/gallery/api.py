"""`/api/traces/`: the list, and making one more."""

from datetime import datetime

from django.http import HttpResponse
from msgspec import Struct
from rest_framework.request import Request

from traces.models import Status, TraceRow, Visibility
from traces.trace import submit
from traces.trace.api.making import Accepted
from traces.trace.reproduce import GrantQuery, with_grant
from traces.web import lists
from traces.web.api import ApiView
from traces.web.json_responses import json_response, page_links
from traces.web.openapi import Body, operation

TRACE_BODY = Body(submit.TRACE_INPUT, {"prompt": "The cat sat on the", "max_new_tokens": 8})


class ListedTrace(Struct, frozen=True):
    id: str
    url: str
    title: str
    description: str
    visibility: Visibility
    status: Status
    model: str
    created_at: datetime
    step_count: int
    total_logprob: float | None
    perplexity: float | None
    is_imported: bool
    is_ablated: bool
    is_edited: bool

    @classmethod
    def of(cls, row: TraceRow) -> "ListedTrace":
        return cls(
            id=row.pk,
            url=row.get_absolute_url(),
            title=row.title,
            description=row.description,
            visibility=Visibility(row.visibility),
            status=Status(row.status),
            model=row.model_label,
            created_at=row.created_at,
            step_count=row.step_count,
            total_logprob=row.total_logprob,
            perplexity=row.perplexity,
            is_imported=row.is_imported,
            is_ablated=row.is_ablated,
            is_edited=row.is_edited,
        )


class TracePage(Struct, frozen=True):
    results: list[ListedTrace]
    next: str | None
    previous: str | None


class TracesView(ApiView):
    @operation("list_traces", "Read", {200: TracePage}, query=lists.GalleryQuery)
    def get(self, request: Request) -> HttpResponse:
        """List and search the public traces."""
        page = lists.list_traces(self.viewer, self.query)
        links = page_links(request, page.number, page.has_next)
        return json_response(TracePage([ListedTrace.of(row) for row in page.rows], *links))

    @operation("make_trace", "Make", {202: Accepted}, errors=[429], body=TRACE_BODY, query=GrantQuery)
    def post(self, request: Request) -> HttpResponse:
        """Make a trace: sample from a prompt, or score a given continuation.

        It is queued at once. Poll its `steps/` to watch it grow.
        """
        viewer = with_grant(self.viewer, request.query_params.get("grant"))
        return json_response(Accepted.of(submit.submit(viewer, self.body)), 202)
