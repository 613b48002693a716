"""Two traces side by side. This needs no worker."""

from dataclasses import dataclass

from django.http import HttpResponseBase
from rest_framework.request import Request

from inference.compare import Comparison
from inference.questions import PairQuery
from traces.api.base import ApiView
from traces.api.openapi import JSON, operation
from traces.api.responses import stored_json_response
from traces.responses import head_only, revalidated
from traces.services.access.lookup import get_trace
from traces.services.comparing import packed_comparison
from traces.services.content import RangeQuery


@dataclass(frozen=True)
class CompareQuery(RangeQuery, PairQuery):
    pass


class CompareView(ApiView):
    @operation("compare", "What if", {200: Comparison}, errors=[404, 409], query=CompareQuery)
    def get(self, request: Request) -> HttpResponseBase:
        """Align two traces, and read where and by how much they differ."""
        a, b = get_trace(self.viewer, self.query.a), get_trace(self.viewer, self.query.b)
        return revalidated(
            request,
            [a, b],
            lambda: (
                head_only(request, [a, b], JSON)
                or stored_json_response(request, packed_comparison(a, b, self.query.within))
            ),
        )
