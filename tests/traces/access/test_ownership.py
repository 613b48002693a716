import pytest

from tests.support.visitor import QUICK, Visitor, refusal, route
from traces.access.viewers import BROWSER_COOKIE
from traces.models import TraceRow

RENAME = {"title": "Renamed"}


def test_a_browser_that_opened_a_page_owns_what_it_makes_with_the_csrf_token(db):
    browser = Visitor()
    cookies = browser.get("/new/").cookies
    token = {"X-CSRFToken": cookies["csrftoken"].value}
    trace = browser.post("/api/traces/", QUICK | {"visibility": "private"}, headers=token).json()
    assert browser.send("PATCH", route(trace), RENAME, headers=token).json()["is_owner"]
    assert (cookies[BROWSER_COOKIE]["httponly"], cookies[BROWSER_COOKIE]["samesite"]) == (True, "Lax")
    refusal(Visitor.browser().get(route(trace)), 404)


def test_a_cookie_alone_changes_nothing_since_another_site_could_have_sent_it(db):
    owner, forged = Visitor.browser(), Visitor()
    trace = owner.submit()
    forged.client.cookies = owner.client.cookies
    refusal(forged.post(route(trace, "cancel/")), 403)
    assert (
        refusal(forged.post("/api/traces/", QUICK, headers={"Sec-Fetch-Site": "cross-site"}), 403)["code"]
        == "cross_site"
    )
    assert owner.detail(trace)["status"] == "queued"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:5173"}, 403),
        # Over plain HTTP on a network, a browser sends only Origin.
        ({"Origin": "http://localhost:5173"}, 403),
        ({"Origin": "https://localhost:8000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:8000"}, 202),
        # Behind a proxy that does not pass the address on.
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://heatmap.example.org"}, 202),
        ({}, 202),
    ],
)
def test_only_the_sites_own_origin_may_write(api, headers, status):
    assert (
        api.post("/api/traces/", QUICK, headers={"Host": "localhost:8000", **headers}).status_code == status
    )
    assert TraceRow.objects.count() == (status == 202)


def test_the_own_origin_behind_the_documented_proxy_is_the_https_one(api, settings):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    proxied = {"Host": "localhost", "X-Forwarded-Proto": "https"}
    assert [
        api.post("/api/traces/", QUICK, headers={**proxied, "Origin": f"{scheme}://localhost"}).status_code
        for scheme in ("https", "http")
    ] == [202, 403]


def test_a_browser_keeps_its_cookie_and_an_api_client_is_given_none(api):
    assert not api.post("/api/traces/", QUICK).cookies
    assert len({api.get("/new/").cookies[BROWSER_COOKIE].value for _ in range(2)}) == 1


def test_sharing_an_address_makes_nobody_an_owner(api):
    trace = api.submit()
    refusal(api.send("DELETE", route(trace)), 403)
    assert not api.detail(trace)["is_owner"]


def test_a_manage_key_opens_only_its_own_trace(store):
    first, second = store(visibility="private"), store(visibility="private")
    assert Visitor.holding(first).detail(first)["is_owner"]
    refusal(Visitor.holding(first).get(route(second)), 404)
    assert (
        Visitor.holding(first, second).get("/api/compare/", a=first["id"], b=second["id"]).status_code == 200
    )


def test_the_database_holds_no_key_cookie_or_address(db):
    browser = Visitor.browser("203.0.113.9")
    trace = browser.submit()
    Visitor("203.0.113.9").submit()
    stored = str(list(TraceRow.objects.values()))
    for secret in (trace["manage_key"], browser.client.cookies[BROWSER_COOKIE].value, "203.0.113.9"):
        assert secret not in stored


def test_the_operator_can_keep_running_for_accounts(api, store, settings, django_user_model):
    settings.HEATMAP_ANONYMOUS_RUN = False
    trace, member = store(), Visitor.browser()
    member.client.force_login(django_user_model.objects.create_user("member"))
    for path, body in [
        ("/api/traces/", QUICK),
        ("/api/batches/", QUICK | {"samples": 2}),
        (route(trace, "branch/"), {"step": 0, "token_id": 1}),
        (route(trace, "rerun/"), {}),
        (route(trace, "score/"), {}),
    ]:
        assert refusal(api.post(path, body), 403)["code"] == "account_required"
        assert member.post(path, body).status_code == 202
    assert len(api.steps(trace)) == 6


def test_the_operator_can_keep_publishing_for_accounts(api, store, settings):
    settings.HEATMAP_ANONYMOUS_PUBLISH = False
    unlisted, published = api.submit(), store(visibility="public")
    refusal(api.post("/api/traces/", QUICK | {"visibility": "public"}), 403)
    refusal(Visitor.holding(unlisted).send("PATCH", route(unlisted), {"visibility": "public"}), 403)
    assert Visitor.holding(published).send("PATCH", route(published), RENAME).status_code == 200
