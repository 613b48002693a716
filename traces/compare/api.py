"""Two traces side by side. This needs no worker."""

from dataclasses import dataclass

from django.http import HttpResponseBase
from rest_framework.request import Request

from inference.compare import Comparison
from inference.questions import PairQuery
from traces.access.lookup import get_trace
from traces.compare.service import packed_comparison
from traces.trace.read import RangeQuery
from traces.web.api import ApiView
from traces.web.json_responses import stored_json_response
from traces.web.openapi import JSON, operation
from traces.web.responses import read_traces, revalidated


@dataclass(frozen=True)
class CompareQuery(RangeQuery, PairQuery):
    pass


class CompareView(ApiView):
    @operation("compare", "What if", {200: Comparison}, errors=[404, 409], query=CompareQuery)
    def get(self, request: Request) -> HttpResponseBase:
        """Align two traces, and read where and by how much they differ."""
        a, b = get_trace(self.viewer, self.query.a), get_trace(self.viewer, self.query.b)

        def respond() -> HttpResponseBase:
            return stored_json_response(request, packed_comparison(a, b, self.query.within))

        return revalidated(request, [a, b], lambda: read_traces(request, [a, b], JSON, respond, in_full=True))
