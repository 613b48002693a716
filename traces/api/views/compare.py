"""Two traces side by side. This needs no worker."""

from django.http import HttpResponse
from rest_framework.request import Request

from inference.compare import Comparison
from inference.questions import PairQuery
from traces.api.base import ApiView
from traces.api.openapi import operation
from traces.api.responses import json_response
from traces.services.comparing import compare_traces


class CompareView(ApiView):
    @operation("compare", "What if", {200: Comparison}, errors=[404, 409], query=PairQuery)
    def get(self, request: Request) -> HttpResponse:
        """Align two traces, and read where and by how much they differ."""
        return json_response(compare_traces(self.viewer, self.query.a, self.query.b).comparison)
