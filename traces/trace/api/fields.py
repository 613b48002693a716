"""The fields of a JSON answer, which are read from the stored steps with no worker."""

from django.http import HttpResponseBase
from rest_framework.request import Request

from inference.format.answer_fields import AnswerFields, read_fields
from traces import storage
from traces.access.lookup import get_trace, open_ended, require_ended
from traces.models import TraceRow
from traces.web.api import ApiView
from traces.web.json_responses import json_response
from traces.web.openapi import JSON, operation
from traces.web.responses import read_traces, revalidated


class FieldsView(ApiView):
    @operation("read_fields", "Read", {200: AnswerFields}, errors=[409])
    def get(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Read each value of a JSON answer or a tool call, with its steps and its probability."""
        row = get_trace(self.viewer, trace_id)
        require_ended(row)

        def respond() -> HttpResponseBase:
            return read_traces(request, [row], JSON, lambda: json_response(_fields(row)), in_full=True)

        return revalidated(request, [row], respond)


def _fields(row: TraceRow) -> AnswerFields:
    """A server may report a tool call with no steps at all."""
    return read_fields(storage.open_trace(row) or open_ended(row))
