"""A bound on the web's processor time, for every route: slow requests are counted after they end.

An address that has used up its allowance on a route is refused on that route alone, so it can still watch
its traces and delete things. Each web process counts its own time, which takes no query.
"""

import math
import time
from collections.abc import Callable
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from traces.middleware.errors import refusal
from traces.services.access.addresses import address_of
from traces.services.access.viewers import browser_of
from traces.services.errors import LimitReached

SLOW_SECONDS = 0.5
WINDOW_SECONDS = 60
# One browser cannot use up the allowance of a class behind the same address.
BROWSER_SHARE = 0.5
# Hashing a password is slow on purpose, and these have limits of their own.
EXEMPT = ("accounts:sign-in", "accounts:sign-up")
COUNTED_SENDERS = 4096


class Sender(NamedTuple):
    """With no `browser`, the whole address."""

    route: str
    address: str
    browser: str = ""


class Spent(NamedTuple):
    expires_at: float
    seconds: float


class SlowRequestMiddleware:
    def __init__(self, respond: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._respond = respond
        self._spent: LRUCache[Sender, list[Spent]] = LRUCache(COUNTED_SENDERS)
        self._lock = Lock()

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        started = time.thread_time()
        response = self._respond(request)
        if (seconds := time.thread_time() - started) >= SLOW_SECONDS:
            spent = Spent(time.monotonic() + WINDOW_SECONDS, seconds)
            with self._lock:
                for sender in _senders(request):
                    self._spent[sender] = [*self._recent(sender), spent]
        return response

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        senders = _senders(request)
        with self._lock:
            wait = max(map(self._wait, senders), default=0)
        if not wait:
            return None
        message = f"Requests like this one have taken much of the site's time. Try again in {wait} s."
        return refusal(request, LimitReached(message, retry_after=wait), view)

    def _recent(self, sender: Sender) -> list[Spent]:
        return [spent for spent in self._spent.get(sender, ()) if spent.expires_at > time.monotonic()]

    def _wait(self, sender: Sender) -> int:
        """The seconds until the sender is within its allowance again."""
        left = settings.HEATMAP_SLOW_SECONDS * (BROWSER_SHARE if sender.browser else 1)
        for spent in reversed(self._recent(sender)):
            if (left := left - spent.seconds) <= 0:
                return math.ceil(spent.expires_at - time.monotonic())
        return 0


def _senders(request: HttpRequest) -> set[Sender]:
    match = request.resolver_match
    if not settings.HEATMAP_SLOW_SECONDS or match is None or match.view_name in EXEMPT:
        return set()
    address = Sender(f"{request.method} {match.route}", address_of(request))
    return {address, address._replace(browser=browser_of(request))}
