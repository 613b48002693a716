"""Give each browser the cookie by which it owns the traces that it makes."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.utils.cache import patch_cache_control
from django.utils.deprecation import MiddlewareMixin

from traces.models.secret import new_secret
from traces.services.access.viewers import BROWSER_COOKIE, browser_of

# The longest that browsers allow.
LIFETIME = timedelta(days=400)


class BrowserCookieMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        is_known = bool(browser_of(request))
        # Another site's form or frame arrives without the cookie, and a new one would then replace it.
        # An API client gets none, so it needs no CSRF token.
        if is_page(request, response):
            response.set_cookie(
                BROWSER_COOKIE,
                request.COOKIES[BROWSER_COOKIE] if is_known else new_secret(),
                max_age=LIFETIME,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Lax",
            )
            patch_cache_control(response, private=True)
        return response


def is_page(request: HttpRequest, response: HttpResponseBase) -> bool:
    """True for a page that opened in its own tab."""
    return (
        request.method == "GET"
        and response.status_code == 200
        and response.get("Content-Type", "").startswith("text/html")
        and request.headers.get("Sec-Fetch-Dest", "document") == "document"
    )
