import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from tests.support.visitor import Visitor, refusal, route
from traces.models import ApiToken, Charge

SIGN_IN, SIGN_UP = "/account/sign-in/", "/account/sign-up/"
NEWCOMER = {"username": "newcomer", "password1": "fig and thistle", "password2": "fig and thistle"}


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def guess(address="192.0.2.1", username="member", path=SIGN_IN):
    return Client(REMOTE_ADDR=address).post(path, {"username": username, "password": "a guess"})


def test_signing_up_signs_in_and_asks_about_this_browsers_traces(browser):
    trace = browser.submit(visibility="private")
    page = browser.client.post(SIGN_UP, NEWCOMER, follow=True)
    assert "This browser holds 1 trace made without an account" in page.text
    assert is_signed_in(browser.client) and browser.detail(trace)["is_owner"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"username": "MEMBER"}, "already exists"),
        ({"username": "a\0b"}, "Null characters"),
        ({"password1": "password", "password2": "password"}, "too common"),
        ({"password2": "something else"}, "match"),
    ],
)
def test_a_bad_sign_up_says_what_is_wrong(browser, member, change, message):
    assert message in browser.client.post(SIGN_UP, NEWCOMER | change).text
    assert not is_signed_in(browser.client)


def test_closed_sign_up_makes_no_account_and_is_not_offered(browser, settings, django_user_model):
    assert SIGN_UP in browser.get(SIGN_IN).text
    settings.HEATMAP_SIGN_UP = False
    assert SIGN_UP not in browser.get(SIGN_IN).text
    assert browser.client.post(SIGN_UP, NEWCOMER).status_code == 403
    assert not django_user_model.objects.exists()


def test_an_accounts_traces_follow_it_to_other_browsers_and_leave_with_it(browser, member):
    before = browser.submit(visibility="private")
    strangers = Visitor.browser().submit(visibility="private")
    browser.client.post(SIGN_IN, member.credentials)
    browser.client.post("/account/adopt/", {"all": "true"})
    after = browser.submit(visibility="private")
    browser.client.post("/account/sign-out/")

    elsewhere = Visitor.browser()
    elsewhere.client.force_login(member)
    mine = elsewhere.read("/api/traces/", mine="true")["results"]
    assert [row["id"] for row in mine] == [after["id"], before["id"]]
    refusal(elsewhere.get(route(strangers)), 404)
    for trace in (before, after):
        refusal(browser.get(route(trace)), 404)


@pytest.mark.parametrize(
    ("target", "landing"), [("/new/", "/new/"), ("https://elsewhere.example/", "/account/")]
)
def test_signing_in_or_up_leads_back_only_to_this_site(member, target, landing):
    assert Client().post(SIGN_IN, member.credentials | {"next": target}).url == landing
    assert Client().post(SIGN_UP, NEWCOMER | {"next": target}).url == landing


def test_changing_the_password_signs_other_browsers_out(browser, member):
    other = Client()
    for client in (browser.client, other):
        client.post(SIGN_IN, member.credentials)
    new = dict.fromkeys(("new_password1", "new_password2"), "a brand new one")
    browser.client.post("/account/password/", new | {"old_password": member.credentials["password"]})
    assert (is_signed_in(browser.client), is_signed_in(other)) == (True, False)
    assert other.post(SIGN_IN, {"username": "member", "password": "a brand new one"}).status_code == 302


@pytest.mark.parametrize("is_ticked", [True, False])
@pytest.mark.parametrize("by_operator", [False, True])
def test_a_new_password_offers_to_revoke_the_tokens(browser, member, admin_client, by_operator, is_ticked):
    script = Visitor(Authorization=f"Bearer {ApiToken.objects.issue(member.pk, 'laptop')}")
    browser.client.force_login(member)
    client = admin_client if by_operator else browser.client
    path = f"/admin/auth/user/{member.pk}/password/" if by_operator else "/account/password/"
    assert re.search(r'<input type="checkbox" name="revoke_tokens"[^>]* checked', client.get(path).text)

    form = dict.fromkeys(("new_password1", "new_password2", "password1", "password2"), "a brand new one")
    form |= {"old_password": member.credentials["password"]} | ({"revoke_tokens": "on"} if is_ticked else {})

    assert client.post(path, form).status_code == 302
    assert script.get("/api/traces/", mine="true").status_code == (401 if is_ticked else 200)


@pytest.mark.parametrize("path", [SIGN_IN, "/admin/login/"])
def test_past_the_limit_even_the_right_password_waits(member, settings, path):
    settings.HEATMAP_SIGN_IN_LIMIT = (3, 3600)
    assert [guess(path=path).status_code for _ in range(4)] == [200, 200, 200, 429]
    refused = Client(REMOTE_ADDR="192.0.2.1").post(path, member.credentials)
    assert (refused.status_code, 50 < int(refused["Retry-After"]) <= 60) == (429, True)
    assert "3 failed sign-ins an hour" in refused.text and "Try again in a minute." in refused.text


def let_a_minute_pass():
    Charge.objects.update(expires_at=F("expires_at") - timedelta(minutes=1))


def sign_in(member, address="192.0.2.1"):
    return Client(REMOTE_ADDR=address).post(SIGN_IN, member.credentials).status_code


def test_past_the_limit_there_is_one_try_a_minute(member):
    assert [guess().status_code for _ in range(11)] == [200] * 10 + [429]
    let_a_minute_pass()
    assert [guess().status_code for _ in range(2)] == [200, 429]
    let_a_minute_pass()
    assert sign_in(member) == 302


def test_a_schools_failures_delay_the_others_there_by_a_minute_at_most(member, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (2, 3600)
    for number in range(30):
        guess(username=f"pupil{number}")
    assert sign_in(member) == 429
    let_a_minute_pass()
    assert [guess(username="pupil0").status_code, sign_in(member), sign_in(member)] == [200, 302, 302]


def test_nobody_else_can_delay_a_browser_that_has_signed_in_before(browser, member, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    browser.client.post(SIGN_IN, member.credentials)
    browser.client.post("/account/sign-out/")
    for number in range(12):
        guess("127.0.0.1", f"pupil{number}")
        guess(f"198.51.100.{number}")
    assert sign_in(member, "127.0.0.1") == 429
    assert browser.client.post(SIGN_IN, member.credentials).status_code == 302
    wrong = {"username": "member", "password": "a guess"}
    assert [browser.client.post(SIGN_IN, wrong).status_code for _ in range(2)] == [200, 429]


def test_a_reset_lifts_the_wait(member):
    assert [guess().status_code for _ in range(11)][-1] == 429
    member.set_password(member.credentials["password"])
    member.save()
    assert sign_in(member) == 302


def test_the_admin_lifts_the_wait_of_an_account_and_of_its_address(member, admin_client, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    for name in ["member", *(f"pupil{number}" for number in range(10))]:
        guess(username=name)
    assert sign_in(member) == 429
    admin_client.post("/admin/auth/user/", {"action": "lift_sign_in_wait", "_selected_action": member.pk})
    assert sign_in(member) == 302


def test_the_sign_in_page_says_whom_to_ask(browser, settings):
    assert "Ask whoever runs this site." in browser.get(SIGN_IN).text
    settings.HEATMAP_CONTACT = "<your teacher>, or help@example.org"
    assert 'Ask &lt;your teacher&gt;, or <a href="mailto:help@example.org"' in browser.get(SIGN_IN).text


def test_one_stranger_cannot_lock_an_account_but_guesses_from_many_addresses_end(member, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    for _ in range(20):
        guess()
    assert Client().post(SIGN_IN, member.credentials).status_code == 302
    assert [guess(f"198.51.100.{n}").status_code for n in range(10)] == [200] * 9 + [429]


def test_one_address_cannot_try_every_username(db, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    assert [guess(username=f"name{n}").status_code for n in range(11)] == [200] * 10 + [429]


def test_successful_sign_ins_do_not_count(member, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    assert {Client().post(SIGN_IN, member.credentials).status_code for _ in range(12)} == {302}


def test_one_address_cannot_open_accounts_without_end(db, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    answers = [Client().post(SIGN_UP, NEWCOMER | {"username": f"name{n}"}) for n in range(11)]
    assert [answer.status_code for answer in answers] == [302] * 10 + [429]
    assert "Try again in 60 minutes." in answers[-1].text
