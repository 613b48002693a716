from datetime import timedelta
from ipaddress import ip_network

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db.models import F

from heatmap_site import environment
from tests.support.visitor import QUICK, Visitor, refusal, route
from traces.models import Charge, TraceRow


def try_submit(visitor, **options):
    return visitor.post("/api/traces/", QUICK, **options)


def let_pass(seconds):
    Charge.objects.update(expires_at=F("expires_at") - timedelta(seconds=seconds))


def test_a_client_past_its_rate_is_let_in_again_after_retry_after(api, settings):
    settings.HEATMAP_RATE_LIMIT = (2, 60)
    api.submit()
    let_pass(40)
    api.submit()
    refused = try_submit(api)
    assert "2 requests a minute for each client" in refusal(refused, 429)["message"]
    assert 10 < int(refused["Retry-After"]) <= 20
    let_pass(int(refused["Retry-After"]))
    assert [try_submit(api).status_code for _ in range(2)] == [202, 429]


def test_reading_polling_and_refused_requests_do_not_count(api, store, settings):
    settings.HEATMAP_RATE_LIMIT = (2, 60)
    trace = store()
    for _ in range(3):
        api.steps(trace)
        assert api.get(route(trace, "attention/?layer=0&head=0")).status_code == 202
        assert api.post("/api/tokenize/", {"prompt": "a"}).status_code == 200
        refusal(api.post("/api/traces/", {"prompt": ""}), 400)
    api.submit()
    refusal(api.get(route(trace, "attention/?layer=0&head=1")), 429)


def test_a_batch_counts_by_its_size_and_is_refused_whole(api, settings):
    settings.HEATMAP_RATE_LIMIT = (5, 60)
    api.queue("/api/batches/", QUICK | {"samples": 3})
    refusal(api.post("/api/batches/", QUICK | {"samples": 3}), 429)
    assert "fewer at once" in refusal(api.post("/api/batches/", QUICK | {"samples": 6}), 429)["message"]
    api.queue("/api/batches/", QUICK | {"samples": 2})
    assert TraceRow.objects.count() == 5


def test_new_cookies_do_not_escape_the_limit_of_the_address(db, settings):
    settings.HEATMAP_RATE_LIMIT = (1, 60)
    assert [try_submit(Visitor.browser()).status_code for _ in range(11)] == [202] * 10 + [429]
    assert "for each address" in refusal(try_submit(Visitor.browser()), 429)["message"]
    assert try_submit(Visitor.browser("192.0.2.2")).status_code == 202


def test_a_class_of_40_behind_one_address_works_on_the_defaults(db):
    for student in [Visitor.browser() for _ in range(40)]:
        student.submit()
        student.queue("/api/batches/", QUICK | {"samples": 4})
    assert TraceRow.objects.count() == 200


def test_a_forged_forwarded_for_is_ignored(api, settings):
    settings.HEATMAP_RATE_LIMIT = (1, 60)
    answers = [try_submit(api, headers={"X-Forwarded-For": f"198.51.100.{n}"}) for n in (1, 2)]
    assert [answer.status_code for answer in answers] == [202, 429]


@pytest.mark.parametrize(
    ("first", "second", "is_same_client"),
    [
        ("198.51.100.1", "198.51.100.2", False),
        ("203.0.113.7, 198.51.100.1", "203.0.113.8, 198.51.100.1", True),
        ("198.51.100.1, 192.0.2.9", "198.51.100.1", True),
        ("::ffff:198.51.100.1", "198.51.100.1", True),
        ("2001:db8::1", "2001:db8::2", True),
        ("2001:db8:1::1", "2001:db8:2::1", False),
        ("198.51.100.1:5001", "198.51.100.2:5001", False),
        ("198.51.100.1:5001, 192.0.2.9:443", "198.51.100.1:5002", True),
        ("[2001:db8:1::1]:5001", "[2001:db8:2::1]", False),
        ("[2001:db8::1]:5001", "2001:db8::1", True),
        ("nonsense", "other nonsense", True),
    ],
)
def test_behind_a_named_proxy_the_client_is_the_address_that_it_saw(
    api, settings, first, second, is_same_client
):
    settings.HEATMAP_RATE_LIMIT, settings.HEATMAP_TRUSTED_PROXIES = (1, 60), [ip_network("192.0.2.0/24")]
    answers = [try_submit(api, headers={"X-Forwarded-For": hops}).status_code for hops in (first, second)]
    assert answers == [202, 429 if is_same_client else 202]


def test_unfinished_traces_are_capped_even_with_the_rate_limit_off(api, settings):
    settings.HEATMAP_RATE_LIMIT = None
    settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT, settings.HEATMAP_MAX_UNFINISHED = 2, 3
    trace, _ = api.submit(), api.submit()
    assert refusal(try_submit(api), 429)["code"] == "too_many_unfinished"
    other = Visitor.browser()
    other.submit()
    assert refusal(try_submit(other), 429)["code"] == "queue_full"
    Visitor.holding(trace).post(route(trace, "cancel/"))
    assert try_submit(api).status_code == 202


def test_waiting_questions_are_capped_too(api, store, settings):
    settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT = 2
    path = route(store(), "attention/")
    assert [api.get(path, layer=0, head=head).status_code for head in (0, 1, 2, 0)] == [202, 202, 429, 202]


def test_an_account_is_one_client_in_every_browser(db, settings, django_user_model):
    settings.HEATMAP_RATE_LIMIT = (1, 60)
    user, browsers = (
        django_user_model.objects.create_user("member"),
        [Visitor.browser(), Visitor.browser("192.0.2.2")],
    )
    for browser in browsers:
        browser.client.force_login(user)
    assert [try_submit(browser).status_code for browser in browsers] == [202, 429]


def test_a_rate_setting_is_read_or_stops_the_start_by_name(monkeypatch):
    assert [environment.rate("RATE", text) for text in ("60/min", "5/S", "off")] == [(60, 60), (5, 1), None]
    monkeypatch.setenv("RATE", "60 per week")
    with pytest.raises(ImproperlyConfigured, match=r"RATE must be like .*60/min.*'60 per week'"):
        environment.rate("RATE", "off")
