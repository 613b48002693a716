"""What every API view shares: who is asking, the body, the query, and errors as JSON."""

from typing import Any

from django.http import HttpRequest, HttpResponse

# Not the standard one: before Python 3.12 its lock makes every request wait for one slow body.
from django.utils.functional import cached_property
from rest_framework.exceptions import APIException, MethodNotAllowed
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import MultiPartParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from inference.errors import HeatmapError, InvalidInput
from traces.api.bodies import read_json
from traces.api.responses import error_response
from traces.services.access.viewers import SAFE_METHODS, Viewer, viewer_of
from traces.services.errors import Forbidden, WrongMediaType
from traces.services.fields import Query, refuse_unknown


class IgnoreAccept(DefaultContentNegotiation):
    """Each route has one format, so no Accept header is a reason to refuse."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class ApiView(APIView):
    # Who may do what is decided by the services, from `self.viewer`.
    authentication_classes = ()
    permission_classes = ()
    parser_classes = (MultiPartParser,)
    renderer_classes = (JSONRenderer,)
    content_negotiation_class = IgnoreAccept
    allows_other_sites = False

    @classmethod
    def refuse(cls, error: HeatmapError, status: int | None = None) -> HttpResponse:
        """The answer to an error. A view that serves another contract overrides it."""
        return error_response(error, status)

    @cached_property
    def viewer(self) -> Viewer:
        return viewer_of(self.request._request)

    @cached_property
    def body(self) -> dict[str, Any]:
        return read_json(self.request._request)

    @property
    def query(self) -> Query:
        """The query string, which may hold only what the route's `operation` lists."""
        handler = getattr(self, str(self.request.method).lower())
        refuse_unknown(self.request.GET, [parameter.name for parameter in handler.operation.query])
        return Query(self.request.GET)

    def perform_authentication(self, request: Request) -> None:
        """Left to `viewer`; the stock method would replace the session's user with an anonymous one."""

    def check_permissions(self, request: Request) -> None:
        is_foreign = request.headers.get("Sec-Fetch-Site") == "cross-site"
        if is_foreign and request.method not in SAFE_METHODS and not self.allows_other_sites:
            raise Forbidden("A page on another site may not change anything here.", code="cross_site")

    def options(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return HttpResponse(status=204)

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, HeatmapError):
            return self.refuse(exc)
        if isinstance(exc, MethodNotAllowed):
            message = f"This route takes {', '.join(self.allowed_methods)}; found {self.request.method}."
            return self.refuse(HeatmapError(message, code="method_not_allowed"), 405)
        if isinstance(exc, APIException):
            return self.refuse((WrongMediaType if exc.status_code == 415 else InvalidInput)(str(exc.detail)))
        raise exc
