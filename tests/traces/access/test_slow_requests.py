"""Slow requests are counted by their processor time, on any route, whether or not they succeed."""

from types import SimpleNamespace

import pytest

from tests.support.visitor import Visitor, refusal
from traces.access.viewers import BROWSER_COOKIE
from traces.models.secret import new_secret
from traces.web import limits

ROUTE = "/api/traces/"


@pytest.fixture
def clock(monkeypatch, settings, db):
    """Each request takes `clock.cost` seconds of the processor, and `clock.now` is the time."""
    settings.HEATMAP_SLOW_SECONDS = 30
    clock = SimpleNamespace(now=0, cost=10, used=0)

    def thread_time():
        clock.used += clock.cost
        return clock.used

    monkeypatch.setattr(limits, "time", SimpleNamespace(thread_time=thread_time, monotonic=lambda: clock.now))
    return clock


def test_an_address_past_its_time_waits_on_that_route_alone(clock):
    visitor = Visitor()
    for clock.now in (0, 10, 20):
        assert visitor.post(ROUTE, {"prompt": ""}).status_code == 400
    clock.cost = 0
    response = visitor.post(ROUTE, {"prompt": ""})
    assert refusal(response, 429)["code"] == "rate_limited" and response["Retry-After"] == "40"
    assert visitor.get(ROUTE).status_code == 200
    assert visitor.post(ROUTE, {"prompt": ""}, REMOTE_ADDR="192.0.2.2").status_code == 400
    clock.now = 60
    assert visitor.post(ROUTE, {"prompt": ""}).status_code == 400


def test_one_browser_leaves_time_for_its_class_and_new_cookies_do_not_escape(clock):
    visitor, statuses = Visitor.browser(), []
    for _ in range(3):
        visitor.client.cookies[BROWSER_COOKIE] = new_secret()
        for clock.cost in (15, 0):
            statuses.append(visitor.get("/").status_code)
    assert statuses == [200, 429, 200, 429, 429, 429]


def test_quick_requests_are_not_counted(clock):
    clock.cost, visitor = 0.4, Visitor()
    assert {visitor.get("/api/collections/").status_code for _ in range(80)} == {200}
