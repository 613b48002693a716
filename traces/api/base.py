"""The base of every API view: DRF's policy classes, the viewer, and the declared query."""

from typing import Any, cast

from django.http import HttpRequest, HttpResponse

# Not the standard one: before Python 3.12 its lock makes every request wait for one slow body.
from django.utils.functional import cached_property
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from inference.errors import HeatmapError
from inference.fields import Data, parse_query, refuse_unknown
from traces.api.authentication import CookieAuthentication, ManageKeyAuthentication, TokenAuthentication
from traces.api.exceptions import exception_handler
from traces.api.openapi import Operation
from traces.api.parsers import JsonParser
from traces.api.permissions import SameOriginOrReadOnly
from traces.api.responses import error_response
from traces.services.access.viewers import Viewer, viewer_as


class IgnoreAccept(DefaultContentNegotiation):
    """Each route has one format, so no Accept header is a reason to refuse."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class ApiView(APIView):
    authentication_classes = [TokenAuthentication, CookieAuthentication, ManageKeyAuthentication]
    permission_classes: Any = [SameOriginOrReadOnly]
    parser_classes: Any = [JsonParser]
    renderer_classes = [JSONRenderer]
    content_negotiation_class = IgnoreAccept

    @classmethod
    def refuse(cls, error: HeatmapError, status: int | None = None) -> HttpResponse:
        """The answer to an error. A view that serves another contract overrides it."""
        return error_response(error, status)

    @cached_property
    def viewer(self) -> Viewer:
        auth = self.request.auth
        return auth if isinstance(auth, Viewer) else viewer_as(self.request._request, None)

    @property
    def body(self) -> Data:
        """`request.data`, which the parsers have made sure is an object."""
        return cast(Data, self.request.data)

    @property
    def operation(self) -> Operation:
        """What the handler of this request's method declares."""
        declared: Operation = getattr(self, str(self.request.method).lower()).operation
        return declared

    @cached_property
    def query(self) -> Any:
        """The query string, as the dataclass that the operation declares."""
        if listed := [field.name for field in self.operation.query_parameters]:
            refuse_unknown(self.request.query_params, listed)
        return parse_query(self.operation.query, self.request.query_params.dict() | self.kwargs)

    def perform_authentication(self, request: Request) -> None:
        """Authenticate lazily, so that /health and other routes with no viewer need no session."""

    def get_exception_handler(self) -> Any:
        return exception_handler

    def options(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return HttpResponse(status=204)
