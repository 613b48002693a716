"""The one way to read `HEATMAP_` variables. A bad value stops the start, with a message that names it."""

import math
import os
import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

ON, OFF = ("on", "true", "yes", "1"), ("off", "false", "no", "0")
PERIODS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86400}


def text(name: str, default: str = "") -> str:
    """An empty variable counts as unset, as it does in most container tools."""
    return os.environ.get(name, "").strip() or default


def items(name: str, default: str = "") -> list[str]:
    return text(name, default).replace(",", " ").split()


def choice(name: str, default: str, options: tuple[str, ...]) -> str:
    value = text(name, default).lower()
    if value not in options:
        raise _refusal(name, f"one of {', '.join(options)}")
    return value


def switch(name: str, default: bool) -> bool:
    return choice(name, "on" if default else "off", ON + OFF) in ON


def number(name: str, default: float, *, minimum: float = 0) -> float:
    try:
        value = float(text(name, str(default)))
    except ValueError:
        value = math.nan
    if not minimum <= value < math.inf:
        raise _refusal(name, f"a number, at least {minimum}")
    return value


def integer(name: str, default: int, *, minimum: int = 1) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < minimum:
        raise _refusal(name, f"a whole number, at least {minimum}")
    return int(value)


def rate(name: str, default: str) -> tuple[int, int] | None:
    """A rate such as `60/min` as a count and its seconds, or None for `off`."""
    value = text(name, default).lower()
    if value == "off":
        return None
    parts = re.fullmatch(r"([1-9][0-9]*) */ *([a-z]+)", value)
    if parts is None or parts[2] not in PERIODS:
        raise _refusal(name, "like 5/s, 60/min, 100/hour or 500/day, or off")
    return int(parts[1]), PERIODS[parts[2]]


def networks(name: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(item, strict=False) for item in items(name)]
    except ValueError:
        raise _refusal(name, "a list of addresses or networks, such as 127.0.0.1, 10.0.0.0/8") from None


def origins(name: str) -> list[str]:
    """Origins as browsers send them. `*` and `off` stand alone, and list none."""
    listed = [item.lower().rstrip("/") for item in items(name)]
    if listed in (["*"], ["off"]):
        return []
    if not all(re.fullmatch(r"null|[a-z][a-z0-9+.-]*://[^/?#*]+", origin) for origin in listed):
        raise _refusal(name, "*, off, or origins like https://example.org:8443")
    return listed


def url(name: str, schemes: tuple[str, ...]) -> str:
    value = text(name)
    if value and value.partition("://")[0] not in schemes:
        # Not quoted back, since it may hold a password.
        raise ImproperlyConfigured(
            f"{name} must start with {' or '.join(f'{scheme}://' for scheme in schemes)}."
        )
    return value


def database(name: str) -> dict[str, Any] | None:
    """A database's URL as an entry of Django's DATABASES. django-environ only parses the URL."""
    value = url(name, ("postgres", "postgresql", "sqlite"))
    return environ.Env.db_url_config(value) if value else None


def _refusal(name: str, expected: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"{name} must be {expected}; found {text(name)!r}.")
