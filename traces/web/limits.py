"""Bounds on every request: its body's stated length, and the processor time of an address's slow ones.

Django's own size limit spares uploads. An address that has used up its time on a route is refused on that
route alone, so it can still watch its traces and delete things. Each web process counts its own time.
"""

import math
import re
import time
from collections.abc import Callable
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from inference.errors import HeatmapError, InvalidInput
from inference.studies.cases import MAX_BYTES
from traces.access.viewers import address_of, browser_of
from traces.errors import BodyTooLarge, LengthRequired, LimitReached
from traces.web.error_pages import refusal

IMPORT_PATHS = ("/api/imports/", "/import/")
STUDY_PATHS = ("/api/studies/", "/api/studies/preview/", "/studies/new/")
# So that a file of exactly the limit still fits, with its multipart boundaries and other fields.
MULTIPART_ALLOWANCE = 16 * 1024
SLOW_SECONDS = 0.5
WINDOW_SECONDS = 60
# One browser cannot use up the allowance of a class behind the same address.
BROWSER_SHARE = 0.5
# Hashing a password is slow on purpose, and these have limits of their own.
EXEMPT = ("accounts:sign-in", "accounts:sign-up")
COUNTED_SENDERS = 4096


def max_cases_bytes() -> int:
    return min(MAX_BYTES, settings.HEATMAP_MAX_IMPORT_BYTES)


class BodyLimitMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        fault = _fault(request)
        return None if fault is None else refusal(request, fault, view)


def _fault(request: HttpRequest) -> HeatmapError | None:
    if "Transfer-Encoding" in request.headers:
        # Django would take such a body for an empty one.
        return LengthRequired("Send the body with a Content-Length header, not in chunks.")
    try:
        length = int(request.META.get("CONTENT_LENGTH") or 0)
    except ValueError:
        return InvalidInput("Content-Length must be a whole number.")
    limit, allowance = settings.HEATMAP_MAX_BODY_BYTES, 0
    if request.path_info in IMPORT_PATHS:
        limit, allowance = settings.HEATMAP_MAX_IMPORT_BYTES, MULTIPART_ALLOWANCE
    elif request.path_info in STUDY_PATHS:
        limit, allowance = max_cases_bytes(), limit
    elif re.match(settings.CALL_PATHS, request.path_info):
        limit = settings.HEATMAP_MAX_CALL_BYTES
    if length > limit + allowance:
        return BodyTooLarge(
            f"The body must be at most {limit:,} bytes ({limit / 2**20:.3g} MB); found {length:,}."
        )
    return None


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
