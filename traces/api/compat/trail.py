"""Token Trail's routes under /v1/."""

from dataclasses import replace

from django.http import HttpResponse
from msgspec import Struct
from rest_framework.request import Request

from inference import requests
from inference.plan import plan
from traces.api.compat.base import TrailView
from traces.api.compat.errors import TrailError
from traces.api.compat.trail_answer import TrailTrace, trail_trace
from traces.api.compat.trail_request import TRAIL_FIELDS, check_prompt_tokens, parse_trail_request
from traces.api.openapi import Body, operation
from traces.api.responses import json_response
from traces.conf import site_catalog, site_limits
from traces.services.models_list import ready_aliases

ERRORS = (411, 413, 422, 500, 503)
TRAIL_BODY = Body(TRAIL_FIELDS, {"prompt": "The cat sat on the", "model": "gpt2", "max_new_tokens": 4})


class TrailModel(Struct, frozen=True):
    """`ready` holds once a live worker has loaded the model. Any other is loaded by its first call."""

    alias: str
    repository: str
    revision: str | None
    ready: bool


class TrailModels(Struct, frozen=True):
    models: list[TrailModel]


class TracesView(TrailView):
    @operation(
        "trail_trace",
        "Compatibility",
        {200: TrailTrace},
        only_errors=(*ERRORS, 401, 403, 429, 504),
        error_type=TrailError,
        body=TRAIL_BODY,
    )
    def post(self, request: Request) -> HttpResponse:
        """Continue a prompt and wait for the trace, in Token Trail's shape. Nothing is kept."""
        asked = parse_trail_request(self.body)
        check_prompt_tokens(asked, self.spec.encoder)
        seed = plan(requests.Request(asked), self.spec, site_limits()).params.seed
        trace = self.run(requests.Request(replace(asked, seed=seed)))
        return json_response(trail_trace(trace, asked.seed))


class ModelsView(TrailView):
    @operation("trail_models", "Compatibility", {200: TrailModels}, only_errors=ERRORS, error_type=TrailError)
    def get(self, request: Request) -> HttpResponse:
        """List the catalog, in Token Trail's shape."""
        ready = ready_aliases()
        models = [
            TrailModel(alias, entry.repository, entry.revision, alias in ready)
            for alias, entry in site_catalog().entries.items()
            if entry.server is None
        ]
        return json_response(TrailModels(models))
