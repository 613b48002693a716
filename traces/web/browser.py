"""The cookie by which a browser owns what it makes, and what its Back button may bring back."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.utils.cache import add_never_cache_headers, patch_cache_control
from django.utils.deprecation import MiddlewareMixin

from traces.access.viewers import BROWSER_COOKIE, browser_of
from traces.models.secret import new_secret

# The longest that browsers allow.
LIFETIME = timedelta(days=400)
# Changes with each page that the browser opens. It tells a deliberate second Run from a double click.
PAGE_VIEW_COOKIE = "heatmap_page_view"
# Changes on signing out and on deleting. `static/js/pages/site.js` then drops the pages from before.
HISTORY_COOKIE = "heatmap_history"
# Firefox forgets what was typed into a page that it may not store.
FORM_PAGES = ("gallery", "new", "import")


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


class HistoryMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        is_html = response.get("Content-Type", "").startswith("text/html")
        if is_html and "Cache-Control" not in response and not _is_plain_form(request):
            add_never_cache_headers(response)
        # Over plain HTTP, only Accept tells a navigation from a page that fetches itself.
        if is_page(request, response) and "text/html" in request.headers.get("Accept", ""):
            _renew(response, PAGE_VIEW_COOKIE)
        has_deleted = request.method == "DELETE" and response.status_code == 204 and bool(request.COOKIES)
        if has_deleted or _has_signed_out(response):
            forget_history(response)
        return response


def forget_history(response: HttpResponseBase) -> None:
    """Keep Back from showing a page from before this response."""
    _renew(response, HISTORY_COOKIE)


def _is_plain_form(request: HttpRequest) -> bool:
    """True for a page with a form to type into, and none of the visitor's own traces."""
    name = request.resolver_match.view_name if request.resolver_match else ""
    return name in FORM_PAGES and not {"mine", "from"} & request.GET.keys()


def _has_signed_out(response: HttpResponseBase) -> bool:
    session = response.cookies.get(settings.SESSION_COOKIE_NAME)
    return session is not None and not session.value


def _renew(response: HttpResponseBase, cookie: str) -> None:
    response.set_cookie(cookie, secrets.token_hex(8), secure=settings.SESSION_COOKIE_SECURE, samesite="Lax")
