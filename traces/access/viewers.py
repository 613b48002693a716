"""Identifying the client: an account, a browser, the holder of a manage key, or only an address."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from django.conf import settings
from django.contrib.auth import get_user_model
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.utils.crypto import salted_hmac

from traces.errors import BadCredentials
from traces.models import ApiToken, Collection, Owned
from traces.models.secret import digest

BROWSER_COOKIE = "heatmap_browser"
# Signed. It lists the collections that this browser was given through an owner's link.
COLLECTIONS_COOKIE = "heatmap_collections"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
MAX_MANAGE_KEYS = 32
# A class shares one address, but new cookies must not buy an unlimited rate or quota.
CLIENTS_PER_ADDRESS = 10
Address = IPv4Address | IPv6Address
# Such as 203.0.113.7:51234 or [2001:db8::1]:51234, as Azure's and some other proxies forward it.
WITH_PORT = re.compile(r"([\d.]+):\d+|\[(.+)\](?::\d+)?")


@dataclass(frozen=True)
class Viewer:
    """`browser` and `manage_keys` are digests, as the database keeps them."""

    address: str = ""
    browser: str = ""
    user_id: int | None = None
    manage_keys: frozenset[str] = frozenset()
    is_operator: bool = False

    @classmethod
    def operator(cls) -> "Viewer":
        """Whoever runs a command on the server. No limit applies."""
        return cls(is_operator=True)

    @property
    def client(self) -> str:
        """The client's id, for rate limits and for fair queueing."""
        if self.user_id is not None:
            return pseudonym(f"account {self.user_id}")
        return pseudonym(f"browser {self.browser}" if self.browser else f"address {self.address}")

    @property
    def address_hash(self) -> str:
        """The address's id, for its limits. The operator has none."""
        return "" if self.is_operator else pseudonym(self.address)

    @property
    def is_anonymous(self) -> bool:
        return self.user_id is None and not self.is_operator

    @property
    def is_staff(self) -> bool:
        staff = get_user_model().objects.filter(is_staff=True)
        return self.is_operator or (self.user_id is not None and staff.filter(pk=self.user_id).exists())

    @property
    def may_run(self) -> bool:
        return settings.HEATMAP_ANONYMOUS_RUN or not self.is_anonymous

    @property
    def may_publish(self) -> bool:
        return settings.HEATMAP_ANONYMOUS_PUBLISH or not self.is_anonymous

    @property
    def may_browse(self) -> bool:
        return settings.HEATMAP_ANONYMOUS_GALLERY or not self.is_anonymous

    def owns(self, row: Owned) -> bool:
        return (
            self.is_operator
            or (self.user_id is not None and row.owner_id == self.user_id)
            or (bool(self.browser) and row.browser_hash == self.browser)
            or row.manage_key_hash in self.manage_keys
        )


def pseudonym(name: str) -> str:
    """A keyed hash, so that no address is written to the database."""
    return salted_hmac("heatmap.client", name, algorithm="sha256").hexdigest()[:32]


def viewer_of(request: HttpRequest) -> Viewer:
    """Who is asking for a page. An API view gets the same from `traces.web.api`."""
    viewer: Viewer | None = getattr(request, "viewer", None)
    if viewer is None:
        viewer = request.viewer = _identify(request)  # type: ignore[attr-defined]
    return viewer


def browser_of(request: HttpRequest) -> str:
    """The digest of the browser's cookie, or "" without one."""
    cookie = request.COOKIES.get(BROWSER_COOKIE, "")
    return digest(cookie) if re.fullmatch(r"[A-Za-z0-9_-]{20,64}", cookie) else ""


def viewer_as(request: HttpRequest, user_id: int | None) -> Viewer:
    """This account, or none, with the request's address, browser cookie and manage keys."""
    is_trusted = cookies_are_trusted(request)
    return Viewer(
        address=address_of(request),
        browser=browser_of(request) if is_trusted else "",
        user_id=user_id,
        manage_keys=manage_keys_of(request).union(_given_keys(request) if is_trusted else ()),
    )


def given_collections(request: HttpRequest) -> list[str]:
    """The ids of the collections that this browser was given through an owner's link."""
    return (request.get_signed_cookie(COLLECTIONS_COOKIE, default="") or "").split(".")


def _given_keys(request: HttpRequest) -> list[str]:
    """A collection that has since moved to an account is that account's alone."""
    if COLLECTIONS_COOKIE not in request.COOKIES:
        return []
    rows = Collection.objects.filter(pk__in=given_collections(request), owner=None)
    return list(rows.exclude(manage_key_hash="").values_list("manage_key_hash", flat=True))


def manage_keys_of(request: HttpRequest) -> frozenset[str]:
    """The digests of the keys in X-Manage-Key."""
    keys = request.headers.get("X-Manage-Key", "").replace(",", " ").split()[:MAX_MANAGE_KEYS]
    return frozenset(map(digest, keys))


def token_of(request: HttpRequest) -> ApiToken | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    token = ApiToken.objects.use(secret.strip())
    if token is None:
        raise BadCredentials("This API token is not valid. It may have been revoked.")
    return token


def cookies_are_trusted(request: HttpRequest) -> bool:
    """False with no cookies, or if the CSRF check fails: another site may have had the browser send them."""
    if not request.COOKIES:
        return False
    if request.method in SAFE_METHODS or request.headers.get("Sec-Fetch-Site") == "same-origin":
        return True
    return _QuietCsrfCheck(_no_view).process_view(request, _no_view, (), {}) is None


def _identify(request: HttpRequest) -> Viewer:
    if token := token_of(request):
        return viewer_as(request, token.user_id)
    return viewer_as(request, request.user.pk if cookies_are_trusted(request) else None)


class _QuietCsrfCheck(CsrfViewMiddleware):
    """Django's check without its error page: an API call that fails it counts as anonymous."""

    def _reject(self, request: HttpRequest, reason: str) -> str:
        return reason


def _no_view(request: HttpRequest) -> HttpResponse:
    raise AssertionError("The CSRF check calls no view.")


def address_of(request: HttpRequest) -> str:
    """The nearest hop that is not one of the operator's proxies. Anything before it can be forged."""
    address = _parse(request.META.get("REMOTE_ADDR", ""))
    for hop in reversed(request.headers.get("X-Forwarded-For", "").split(",")):
        if not _is_proxy(address) or (forwarded := _parse(hop)) is None:
            break
        address = forwarded
    if isinstance(address, IPv6Address):
        # One subscriber is given a whole /64.
        return str(IPv6Network((int(address), 64), strict=False))
    return str(address or "unknown")


def _is_proxy(address: Address | None) -> bool:
    """A peer with no address came through a unix socket, which only this machine's programs can open."""
    return address is None or any(address in network for network in settings.HEATMAP_TRUSTED_PROXIES)


def _parse(text: str) -> Address | None:
    parts = WITH_PORT.fullmatch(text.strip())
    try:
        address = ip_address((parts[1] or parts[2]) if parts else text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
