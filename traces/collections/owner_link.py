"""The owner's link, with which a collection stays its owner's at another of the site's addresses.

Without an account, a browser owns a collection through a cookie, and a cookie belongs to one host name. The
link's secret is the URL's fragment, which reaches no access log. The page sends it in a POST.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.core.signing import BadSignature, TimestampSigner
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from traces.access.lookup import get_own
from traces.access.viewers import COLLECTIONS_COOKIE, Viewer, given_collections
from traces.errors import Conflict
from traces.models import Collection
from traces.web import browser

LIFETIME = timedelta(minutes=10)
# A cookie holds about 4 KB.
MOST_COLLECTIONS = 100
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
TEMPLATE = "collections/owner_link.html"


@dataclass(frozen=True)
class OwnerLink:
    """`url` is a path, to be opened at any of the site's addresses within ten minutes."""

    url: str


def make(viewer: Viewer, collection_id: str) -> OwnerLink:
    row = get_own(Collection, viewer, collection_id)
    if row.owner_id is not None:
        message = "This collection belongs to an account. Sign in at the other address."
        raise Conflict(message, code="owned_by_account")
    return OwnerLink(f"{reverse('collection-owner-link')}#{_signer().sign(row.pk)}")


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, TEMPLATE)
    if (row := _collection_for(request.POST.get("secret", ""))) is None:
        return render(request, TEMPLATE, {"is_refused": True}, status=403)
    messages.success(request, "This collection is now yours at this address too.")
    response = redirect(row)
    ids = [pk for pk in given_collections(request) if pk and pk != row.pk] + [row.pk]
    response.set_signed_cookie(
        COLLECTIONS_COOKIE,
        ".".join(ids[-MOST_COLLECTIONS:]),
        max_age=browser.LIFETIME,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


def network_address(request: HttpRequest) -> str:
    """Another address of this site that its settings name, with this request's port. It may be empty."""
    domain, port = split_domain_port(request.get_host())
    others = (host for host in settings.ALLOWED_HOSTS if host not in (domain, "*", *LOOPBACK_HOSTS))
    host = next((host.lstrip(".") for host in others), "")
    return f"{host}:{port}" if host and port else host


def _collection_for(secret: str) -> Collection | None:
    try:
        collection_id = _signer().unsign(secret, max_age=LIFETIME)
    except BadSignature:
        return None
    return Collection.objects.filter(pk=collection_id, owner=None).first()


def _signer() -> TimestampSigner:
    return TimestampSigner(salt="heatmap.collection.owner")
