"""Routes about the site and its models, not about any trace."""

from functools import cache
from typing import Literal

from django.http import HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from inference.fields import Schema
from traces.compat.base import TrailView
from traces.compat.errors import TrailError
from traces.trace.model_specs import ListedModel, is_default_ready, list_models
from traces.trace.preview import PREVIEW_INPUT, TokenPreview, tokenize
from traces.web.api import ApiView
from traces.web.json_responses import json_response
from traces.web.openapi import Body, operation

TOKENIZE_BODY = Body(PREVIEW_INPUT, {"prompt": "The cat sat on the"}, has_defaults=False)


class Models(Struct, frozen=True):
    models: list[ListedModel]


class Health(Struct, frozen=True):
    status: Literal["ready", "not_ready"]
    ready: bool


class ModelsView(ApiView):
    @operation("list_models", "Site", {200: Models})
    def get(self, request: Request) -> HttpResponse:
        """List the models on offer, their dimensions, and whether each is ready."""
        return json_response(Models(list_models()))


class TokenizeView(ApiView):
    @operation("preview_tokens", "Make", {200: TokenPreview}, errors=[429], body=TOKENIZE_BODY)
    def post(self, request: Request) -> HttpResponse:
        """See a prompt's tokens as the model would get them. Nothing is queued or stored."""
        return json_response(tokenize(self.viewer, self.body))


class HealthView(TrailView):
    @operation("health", "Site", {200: Health}, only_errors=(411, 413, 422), error_type=TrailError)
    def get(self, request: Request) -> HttpResponse:
        """Learn whether a live worker has loaded the default model. The status is 200 either way."""
        ready = is_default_ready()
        return json_response(
            Health("ready" if ready else "not_ready", ready), headers={"Cache-Control": "no-store"}
        )


class SchemaView(ApiView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> HttpResponse:
        return json_response(openapi_document())


@cache
def openapi_document() -> Schema:
    return SchemaGenerator().get_schema(public=True)
