"""Limits on guessing passwords and on opening accounts."""

from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.http import HttpRequest

from traces.services.access import meters
from traces.services.access.addresses import address_of
from traces.services.access.limits import CLIENTS_PER_ADDRESS
from traces.services.access.viewers import pseudonym


class LimitedBackend(ModelBackend):
    """Every password sign-in comes through here, the admin's too. It raises `LimitReached`."""

    def authenticate(
        self,
        request: HttpRequest | None,
        username: str | None = None,
        password: str | None = None,
        **kwargs: Any,
    ) -> Any:
        address = address_of(request) if request else ""
        # Counted first and given back on success, so that guesses sent all at once are limited too.
        with meters.counting():
            charges = meters.charge(_sign_in_meters(address, (username or "").casefold()))
        user = super().authenticate(request, username, password, **kwargs)
        if user is not None:
            meters.refund(charges)
        return user


def count_sign_up(request: HttpRequest) -> None:
    with meters.counting():
        meters.charge(_meters("sign-ups", {"address": (address_of(request), CLIENTS_PER_ADDRESS)}))


def _sign_in_meters(address: str, username: str) -> list[meters.Meter]:
    # The tight limit is on the pair, so that one stranger cannot lock an account's owner out.
    return _meters(
        "failed sign-ins",
        {
            "account from one address": (f"{address} {username}", 1),
            "account": (username, CLIENTS_PER_ADDRESS),
            "address": (address, CLIENTS_PER_ADDRESS),
        },
    )


def _meters(counts: str, subjects: dict[str, tuple[str, int]]) -> list[meters.Meter]:
    """`subjects` maps what a meter is for to whom it counts, and to its multiple of the setting."""
    if settings.HEATMAP_SIGN_IN_LIMIT is None:
        return []
    limit, seconds = settings.HEATMAP_SIGN_IN_LIMIT
    return [
        meters.Meter(pseudonym(f"{counts}:{per}:{subject}"), limit * multiple, seconds, counts, per)
        for per, (subject, multiple) in subjects.items()
    ]
