"""Routes that queue traces, and the list that shares an address with the first."""

from datetime import datetime

from django.http import HttpResponse
from msgspec import Struct
from msgspec.structs import asdict
from rest_framework.request import Request

from traces.access.lookup import get_trace
from traces.models import Status, TraceRow
from traces.trace import derive, submit
from traces.trace.family import compare_url
from traces.trace.reproduce import GrantQuery, with_grant
from traces.web import lists
from traces.web.api import ApiView
from traces.web.json_responses import json_response, page_links
from traces.web.openapi import Body, operation

TRACE_BODY = Body(submit.TRACE_INPUT, {"prompt": "The cat sat on the", "max_new_tokens": 8})
BATCH_BODY = Body(submit.BATCH_INPUT, {"prompt": "The cat sat on the", "samples": 2, "max_new_tokens": 8})
BRANCH_BODY = Body(derive.BRANCH_INPUT, {"step": 0, "text": " sofa"}, has_defaults=False)
RERUN_BODY = Body(derive.RERUN_INPUT, {"ablate": [{"layer": 1, "head": 0}]}, has_defaults=False)
WITHOUT_BODY = Body(derive.WITHOUT_INPUT, {"start": 1, "end": 2}, has_defaults=False)
PATCH_BODY = Body(derive.PATCH_INPUT, {"source": "ID", "step": 0, "site": "head", "layer": 1, "head": 0})
CONTINUE_BODY = Body(derive.CONTINUE_INPUT, {"max_new_tokens": 8})
SCORE_BODY = Body(derive.SCORE_INPUT, {"prompt": "The dog slept on the"}, has_defaults=False)


class Accepted(Struct, frozen=True):
    """`manage_key` is given this once. Send it in X-Manage-Key to act as the trace's owner."""

    id: str
    url: str
    status: Status
    manage_key: str

    @classmethod
    def of(cls, created: submit.Created) -> "Accepted":
        row = created.row
        return cls(row.pk, row.get_absolute_url(), Status(row.status), created.manage_key)


class AcceptedChild(Accepted, frozen=True):
    """`compare_url` is the page that sets the new trace beside its source."""

    compare_url: str


class AcceptedBatch(Struct, frozen=True):
    traces: list[Accepted]


class ListedTrace(lists.Listed, frozen=True):
    status: Status
    model: str
    created_at: datetime
    step_count: int
    total_logprob: float | None
    perplexity: float | None
    is_imported: bool
    is_ablated: bool
    is_edited: bool
    is_call: bool


class TracePage(Struct, frozen=True):
    results: list[ListedTrace]
    next: str | None
    previous: str | None


class TracesView(ApiView):
    @operation("list_traces", "Read", {200: TracePage}, query=lists.TraceQuery)
    def get(self, request: Request) -> HttpResponse:
        """List and search the public traces."""
        page = lists.list_page(TraceRow, self.viewer, self.query)
        links = page_links(request, page.number, page.has_next)
        return json_response(
            TracePage([ListedTrace.of(row, model=row.model_label) for row in page.rows], *links)
        )

    @operation("make_trace", "Make", {202: Accepted}, errors=[429], body=TRACE_BODY, query=GrantQuery)
    def post(self, request: Request) -> HttpResponse:
        """Make a trace: sample from a prompt, or score a given continuation.

        It is queued at once. Poll its `steps/` to watch it grow.
        """
        viewer = with_grant(self.viewer, request.query_params.get("grant"))
        return json_response(Accepted.of(submit.submit(viewer, self.body)), 202)


class BatchesView(ApiView):
    @operation("make_batch", "Make", {202: AcceptedBatch}, errors=[429], body=BATCH_BODY)
    def post(self, request: Request) -> HttpResponse:
        """Make up to 16 traces together.

        Give `prompts`, or `prompt` and `samples`. Trace i uses `seed` + i. One bad prompt refuses them all.
        """
        created = submit.submit_batch(self.viewer, self.body)
        return json_response(AcceptedBatch([Accepted.of(each) for each in created]), 202)


class BranchView(ApiView):
    @operation("branch", "What if", {202: AcceptedChild}, errors=[409, 429], body=BRANCH_BODY)
    def post(self, request: Request, trace_id: str) -> HttpResponse:
        """Put another token at a step, and sample on from there.

        The steps before it are reused by id. Fields that are left out keep the source's values.
        """
        row = get_trace(self.viewer, trace_id)
        return _child_response(row, derive.branch(self.viewer, row, self.body))


class RerunView(ApiView):
    @operation("rerun", "What if", {202: AcceptedChild}, errors=[409, 429], body=RERUN_BODY, query=GrantQuery)
    def post(self, request: Request, trace_id: str) -> HttpResponse:
        """Run a trace again with the same seed, and with changes such as an ablation."""
        viewer = with_grant(self.viewer, request.query_params.get("grant"), rerun_of=trace_id)
        row = get_trace(viewer, trace_id)
        return _child_response(row, derive.rerun(viewer, row, self.body))


class WithoutView(ApiView):
    @operation("run_without", "What if", {202: AcceptedChild}, errors=[409, 429], body=WITHOUT_BODY)
    def post(self, request: Request, trace_id: str) -> HttpResponse:
        """Run a trace again with a span of its tokens deleted.

        Nothing is tokenized again, and ablations and edits follow their tokens.
        """
        row = get_trace(self.viewer, trace_id)
        created = derive.without(self.viewer, row, self.body)
        studied = (derive.WITHOUT_INPUT[name].read(self.body) for name in ("token", "phrase_end"))
        return _child_response(row, created, *studied)


class PatchView(ApiView):
    @operation("run_patched", "What if", {202: AcceptedChild}, errors=[409, 429], body=PATCH_BODY)
    def post(self, request: Request, trace_id: str) -> HttpResponse:
        """Open a cell of a patching sweep as a trace.

        This trace is the corrupted one. The new trace is private if either of the two is.
        """
        row = get_trace(self.viewer, trace_id)
        return _child_response(row, derive.patch(self.viewer, row, self.body))


class ContinueView(ApiView):
    @operation("continue_trace", "Make", {202: AcceptedChild}, errors=[409, 429], body=CONTINUE_BODY)
    def post(self, request: Request, trace_id: str) -> HttpResponse:
        """Go on from a trace's end: with more tokens or, in a chat, with the user's next message."""
        row = get_trace(self.viewer, trace_id)
        return _child_response(row, derive.continue_trace(self.viewer, row, self.body))


class ScoreView(ApiView):
    @operation("score", "What if", {202: AcceptedChild}, errors=[409, 429], body=SCORE_BODY)
    def post(self, request: Request, trace_id: str) -> HttpResponse:
        """Score a trace's text under another model or prompt.

        The text is scored by id if the tokenizers match. This works for an imported trace too.
        """
        row = get_trace(self.viewer, trace_id)
        return _child_response(row, derive.score(self.viewer, row, self.body))


def _child_response(parent: TraceRow, created: submit.Created, *studied: int | None) -> HttpResponse:
    answer = AcceptedChild(
        **asdict(Accepted.of(created)), compare_url=compare_url(parent, created.row, *studied)
    )
    return json_response(answer, 202)
