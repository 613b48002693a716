"""Permission classes. Who may read, change or make a trace is decided in the services, which pages share."""

from django.conf import settings
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView

from traces.services.errors import Forbidden


class SameSiteOrReadOnly(BasePermission):
    def has_permission(self, request: Request, view: APIView) -> bool:
        if request.headers.get("Sec-Fetch-Site") == "cross-site" and request.method not in SAFE_METHODS:
            # Raised, since DRF would turn a plain False into a 401 for an anonymous caller.
            raise Forbidden("A page on another site may not change anything here.", code="cross_site")
        return True


class AllowedOrigin(BasePermission):
    """An origin in HEATMAP_CORS_ORIGINS. CORS alone would hide the answer, but still run the job."""

    def has_permission(self, request: Request, view: APIView) -> bool:
        origin = request.headers.get("Origin")
        return bool(settings.CORS_ALLOW_ALL_ORIGINS or origin in settings.CORS_ALLOWED_ORIGINS)
