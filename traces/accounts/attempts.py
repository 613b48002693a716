"""Limits on guessing passwords and on opening accounts.

Too many failures slow sign-ins down to so many a minute, and never stop them for longer: a class shares
one address, and anyone can type another's username.
"""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.http import HttpRequest

from traces.access import meters
from traces.access.viewers import CLIENTS_PER_ADDRESS, address_of, browser_of, pseudonym
from traces.models import KnownBrowser

ADDRESS_PREFIX = "sign-in address:"


class LimitedBackend(ModelBackend):
    """Every password sign-in comes through here, the admin's too. It raises `LimitReached`."""

    def authenticate(
        self,
        request: HttpRequest | None,
        username: str | None = None,
        password: str | None = None,
        **kwargs: Any,
    ) -> Any:
        limits = _sign_in_meters(request or HttpRequest(), username or "")
        # Counted first and given back on success, so that guesses sent all at once are limited too.
        with meters.counting():
            charges = meters.charge(limits)
        user = super().authenticate(request, username, password, **kwargs)
        if user is not None:
            meters.refund(charges)
        return user


def lift_waits(users: Iterable[User]) -> None:
    """Forget these accounts' failures, and those of all addresses, since theirs is not known."""
    for prefix in [ADDRESS_PREFIX, *map(_account_prefix, users)]:
        meters.clear(prefix)


def count_sign_up(request: HttpRequest) -> None:
    if settings.HEATMAP_SIGN_IN_LIMIT is None:
        return
    limit, seconds = settings.HEATMAP_SIGN_IN_LIMIT
    key = pseudonym(f"sign-ups:address:{address_of(request)}")
    with meters.counting():
        meters.charge([meters.Meter(key, limit * CLIENTS_PER_ADDRESS, seconds, "sign-ups", "address")])


def _sign_in_meters(request: HttpRequest, username: str) -> list[meters.Meter]:
    if settings.HEATMAP_SIGN_IN_LIMIT is None:
        return []
    limit, seconds = settings.HEATMAP_SIGN_IN_LIMIT
    # A name that nobody has is limited alike, or the limit would tell which names exist.
    user = User.objects.filter(username=username).first() or User(username=username)
    account, address, browser = _account_prefix(user), pseudonym(address_of(request)), browser_of(request)

    def meter(key: str, per: str, multiple: int = 1, then_per_minute: int = 1) -> meters.Meter:
        return meters.Meter(key, limit * multiple, seconds, "failed sign-ins", per, then_per_minute)

    if user.pk and KnownBrowser.objects.filter(user=user, browser_hash=browser).exists():
        return [meter(account + pseudonym(browser), "account in one browser")]
    return [
        meter(account + address, "account from one address"),
        meter(account, "account", CLIENTS_PER_ADDRESS),
        meter(ADDRESS_PREFIX + address, "address", CLIENTS_PER_ADDRESS, then_per_minute=limit),
    ]


def _account_prefix(user: User) -> str:
    """It depends on the password's hash, so a new password starts with no failures."""
    return pseudonym(f"failed sign-ins:{user.username}:{user.password}")
