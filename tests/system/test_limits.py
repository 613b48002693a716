"""Limits under parallel requests, through two web processes that share nothing but the database."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.support.servers import Postgres, Redis
from tests.support.stack import Stack
from traces.access.viewers import BROWSER_COOKIE
from traces.models.secret import new_secret

RATE, PER_CLIENT, IN_ALL = 4, 3, 60
LIMITS = {
    "HEATMAP_RATE_LIMIT": f"{RATE}/hour",
    "HEATMAP_MAX_UNFINISHED_PER_CLIENT": PER_CLIENT,
    "HEATMAP_MAX_UNFINISHED": IN_ALL,
    # The test stands in for a proxy, so that each case can come from addresses of its own.
    "HEATMAP_TRUSTED_PROXIES": "127.0.0.1",
    "HEATMAP_WEB_PROCESSES": 1,
}
refused_before_the_database = pytest.mark.parametrize("webs", ["sqlite"], indirect=True)


@pytest.fixture(scope="module", params=["sqlite", "postgresql-redis"])
def webs(request, tmp_path_factory):
    """Two sites on one database. With no worker, what is accepted stays unfinished."""
    with ExitStack() as cleanup:
        settings = LIMITS | {"HEATMAP_DATA_DIR": tmp_path_factory.mktemp("data")}
        if request.param != "sqlite":
            postgres, redis = cleanup.enter_context(closing(Postgres())), Redis()
            cleanup.callback(redis.stop)
            settings |= {"HEATMAP_DATABASE_URL": postgres.url("postgres"), "HEATMAP_BROKER_URL": redis.url}
        stacks = [Stack(tmp_path_factory.mktemp("web"), **settings) for _ in range(2)]
        yield [cleanup.enter_context(closing(stack)).start("--no-worker") for stack in stacks]


@pytest.fixture
def accepted(webs):
    """The traces that a test got in. They are deleted after it, which empties the queue."""
    traces = []
    yield traces
    delete(webs, traces)


def delete(webs, traces):
    while traces:
        webs[0].delete(traces.pop())


def submit_fifty(webs, accepted, address_of, *, new_cookies=False):
    """All at once, half through each process. Counts the accepted, and the refusals by their code."""
    start = threading.Barrier(50)

    def submit(number):
        headers = {"X-Forwarded-For": address_of(number), "Sec-Fetch-Site": "same-origin"}
        cookies = {BROWSER_COOKIE: new_secret()} if new_cookies else {}
        start.wait()
        return webs[number % 2].post("/api/traces/", {"prompt": "Hello"}, headers=headers, cookies=cookies)

    with ThreadPoolExecutor(50) as threads:
        responses = list(threads.map(submit, range(50)))
    outcomes = Counter()
    for response in responses:
        if response.status_code == 202:
            accepted.append(response.json())
            outcomes["accepted"] += 1
        else:
            assert response.status_code == 429, response.text
            assert int(response.headers["Retry-After"]) >= 1
            outcomes[response.json()["error"]["code"]] += 1
    return outcomes


def test_one_client_never_passes_its_unfinished_traces_or_its_rate(webs, accepted):
    outcomes = submit_fifty(webs, accepted, lambda _: "192.0.2.1")
    assert outcomes == {"accepted": PER_CLIENT, "too_many_unfinished": 50 - PER_CLIENT}
    delete(webs, accepted)
    left = RATE - PER_CLIENT
    assert submit_fifty(webs, accepted, lambda _: "192.0.2.1") == {
        "accepted": left,
        "rate_limited": 50 - left,
    }


def test_one_address_never_passes_ten_times_the_rate_whatever_its_cookies(webs, accepted):
    outcomes = submit_fifty(webs, accepted, lambda _: "192.0.2.2", new_cookies=True)
    assert outcomes == {"accepted": 10 * RATE, "rate_limited": 50 - 10 * RATE}


def test_everyone_together_never_passes_the_size_of_the_queue(webs, accepted):
    assert submit_fifty(webs, accepted, "198.51.100.{}".format) == {"accepted": 50}
    outcomes = submit_fifty(webs, accepted, "203.0.113.{}".format)
    assert outcomes == {"accepted": IN_ALL - 50, "queue_full": 100 - IN_ALL}


@refused_before_the_database
@pytest.mark.parametrize(
    ("path", "megabytes"), [("/api/traces/", 2), ("/api/traces/", 30), ("/api/imports/", 51)]
)
def test_a_client_that_is_still_sending_gets_the_json_413(webs, path, megabytes):
    response = webs[0].post(
        path, data=b" " * (megabytes * 2**20), headers={"Content-Type": "application/json"}
    )
    assert (response.status_code, response.json()["error"]["code"]) == (413, "payload_too_large")


@refused_before_the_database
def test_a_chunked_post_gets_a_json_411(webs):
    chunks = iter([b'{"prompt": ', b'"Hello"}'])
    response = webs[0].post("/api/traces/", data=chunks, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json()["error"]["code"]) == (411, "length_required")


def test_a_charset_that_is_no_text_encoding_is_ignored(webs):
    headers = {"Content-Type": "application/json; charset=hex"}
    assert webs[0].get("/api/traces/?q=%ff", headers=headers).status_code == 200
