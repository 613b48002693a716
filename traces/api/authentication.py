"""Authentication classes for the API's three credentials: a token, cookies and manage keys.

Credentials add up: a request may carry a token and a manage key, and then owns the traces of both. So the
first class that recognises a request settles `request.user`, and gives as `request.auth` a `Viewer` that
holds the other credentials too.
"""

from typing import Any

from django.contrib.auth.models import AnonymousUser
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from traces.services.access.viewers import Viewer, cookies_are_trusted, manage_keys_of, token_of, viewer_as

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
