"""The address that a request came from."""

from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from django.conf import settings
from django.http import HttpRequest

Address = IPv4Address | IPv6Address


def address_of(request: HttpRequest) -> str:
    """The nearest hop that is not one of the operator's proxies. Anything before it can be forged."""
    address = _parse(request.META.get("REMOTE_ADDR", ""))
    for hop in reversed(request.headers.get("X-Forwarded-For", "").split(",")):
        if address is None or not _is_proxy(address) or (forwarded := _parse(hop)) is None:
            break
        address = forwarded
    if isinstance(address, IPv6Address):
        # One subscriber is given a whole /64.
        return str(IPv6Network((int(address), 64), strict=False))
    return str(address or "unknown")


def _is_proxy(address: Address) -> bool:
    return any(address in network for network in settings.HEATMAP_TRUSTED_PROXIES)


def _parse(text: str) -> Address | None:
    try:
        address = ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
