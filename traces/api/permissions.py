"""Permission classes. Who may read, change or make a trace is decided in the services, which pages share."""

from django.conf import settings
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView

from traces.services.errors import Forbidden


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
