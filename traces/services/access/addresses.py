"""The address that a request came from."""

import re
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from django.conf import settings
from django.http import HttpRequest

Address = IPv4Address | IPv6Address
# Such as 203.0.113.7:51234 or [2001:db8::1]:51234, as Azure's and some other proxies forward it.
WITH_PORT = re.compile(r"([\d.]+):\d+|\[(.+)\](?::\d+)?")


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
