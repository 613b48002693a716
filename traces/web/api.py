"""The base of every API view, with its authentication, permission and exception policies.

Who may read or change a thing is decided in `traces.access`, since pages need that too.
"""

from typing import Any, cast

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponse

# Not the standard one: before Python 3.12 its lock makes every request wait for one slow body.
from django.utils.functional import cached_property
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import APIException, MethodNotAllowed, UnsupportedMediaType
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from inference.errors import HeatmapError, InvalidInput
from inference.fields import Data, describe_value, parse_query, refuse_unknown
from traces.access.viewers import Viewer, cookies_are_trusted, manage_keys_of, token_of, viewer_as
from traces.errors import Forbidden, WrongMediaType
from traces.web.form_errors import labelled
from traces.web.json_responses import error_response
from traces.web.openapi import Operation
from traces.web.parsers import JsonParser

Identity = tuple[Any, Viewer] | None


class TokenAuthentication(BaseAuthentication):
    """`Authorization: Bearer`, with an account's API token. One that is not valid is refused with 401."""

    def authenticate(self, request: Request) -> Identity:
        token = token_of(request._request)
        return None if token is None else (token.user, viewer_as(request._request, token.user_id))


class CookieAuthentication(BaseAuthentication):
    """The session and the browser's cookie. A request that fails the CSRF check is anonymous, not refused."""

    def authenticate(self, request: Request) -> Identity:
        if not cookies_are_trusted(request._request):
            return None
        user = request._request.user
        return user, viewer_as(request._request, user.pk)


class ManageKeyAuthentication(BaseAuthentication):
    """`X-Manage-Key`, with the keys that came with new traces. It names no account."""

    def authenticate(self, request: Request) -> Identity:
        if not manage_keys_of(request._request):
            return None
        return AnonymousUser(), viewer_as(request._request, None)


class SameOriginOrReadOnly(BasePermission):
    """A page on another port or subdomain counts as another site's. A script sends neither header."""

    def has_permission(self, request: Request, view: APIView) -> bool:
        if request.method not in SAFE_METHODS and _is_cross_origin(request):
            # Raised, since DRF would turn a plain False into a 401 for an anonymous caller.
            raise Forbidden("Only this site's own pages may change anything here.", code="cross_site")
        return True


class AllowedOrigin(BasePermission):
    """An origin in HEATMAP_CORS_ORIGINS. CORS alone would hide the answer, but still run the job."""

    def has_permission(self, request: Request, view: APIView) -> bool:
        origin = request.headers.get("Origin")
        return bool(settings.CORS_ALLOW_ALL_ORIGINS or origin in settings.CORS_ALLOWED_ORIGINS)


def _is_cross_origin(request: Request) -> bool:
    """The browser's own verdict holds whatever a proxy does to the address.

    Browsers give it only over HTTPS or to localhost, so a site on a classroom's network compares `Origin`.
    """
    if verdict := request.headers.get("Sec-Fetch-Site"):
        return verdict not in ("same-origin", "none")
    return request.headers.get("Origin") not in (None, f"{request.scheme}://{request.get_host()}")


def exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    """Answer the site's errors and DRF's alike, in the view's error format. Any other is raised again."""
    view, request = context["view"], context["request"]
    match error:
        # The site's own pages show the message beside their forms.
        case HeatmapError() if request.headers.get("X-Heatmap-Page"):
            return view.refuse(labelled(error))
        case HeatmapError():
            return view.refuse(error)
        case MethodNotAllowed():
            message = f"This route takes {', '.join(view.allowed_methods)}; found {request.method}."
            return view.refuse(HeatmapError(message, code="method_not_allowed"), 405)
        case UnsupportedMediaType() if issubclass(view.parser_classes[0], JsonParser):
            sent = request._request.content_type
            found = describe_value(sent) if sent else "none"
            return view.refuse(WrongMediaType(f"Content-Type must be application/json; found {found}."))
        case UnsupportedMediaType():
            return view.refuse(WrongMediaType(str(error.detail)))
        case APIException():
            return view.refuse(InvalidInput(str(error.detail)))
    return None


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
