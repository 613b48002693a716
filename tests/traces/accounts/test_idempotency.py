"""Which requests count as repeats. `tests/system/test_sent_twice.py` sends them at once."""

from datetime import timedelta

import pytest
from django.db.models import F

from tests.support.visitor import QUICK, Visitor, refusal
from traces.models import ApiToken, Submission, TraceRow

KEY = "0b0e7d5c-5a0e-4c3f-9d57-6f1f3c1b2a90"


def form_of(browser, path, **fields):
    return {"csrfmiddlewaretoken": str(browser.get(path).context["csrf_token"]), **fields}


def let_pass(**time):
    Submission.objects.update(received_at=F("received_at") - timedelta(**time))


def test_a_second_run_from_a_fresh_page_or_with_an_edit_is_no_repeat(browser):
    first, second = (form_of(browser, "/new/", prompt="Hello") for _ in range(2))
    links = [
        browser.client.post("/new/", form)["Location"]
        for form in (first, second, first | {"prompt": "Hi"}, first)
    ]
    assert len(set(links)) == TraceRow.objects.count() == 3 and links[3] == links[0]


def test_a_late_retry_is_a_repeat_until_the_browser_has_opened_another_page(browser):
    form = form_of(browser, "/new/", prompt="Hello")
    link = browser.client.post("/new/", form)["Location"]
    let_pass(minutes=5)
    assert browser.client.post("/new/", form)["Location"] == link
    browser.client.get(link, headers={"Accept": "text/html"})
    again = browser.client.post("/new/", form)["Location"]
    assert again != link and browser.client.post("/new/", form)["Location"] == again


def test_after_signing_out_a_reload_does_not_show_the_token(browser, member):
    browser.client.force_login(member)
    form = form_of(browser, "/account/", name="laptop")
    assert browser.client.post("/account/", form).status_code == 201
    browser.client.post("/account/sign-out/")
    assert browser.client.post("/account/", form).url.startswith("/account/sign-in/")
    assert ApiToken.objects.count() == 1


def test_a_large_answer_makes_way_for_the_next_and_a_small_one_stays(db, store):
    item = {"url": f"/t/{store(visibility='public')['id']}/", "caption": "a" * 2000}

    def made(title, count):
        body = {"title": title, "items": [item] * count}
        return Visitor(Idempotency_Key=KEY).post("/api/collections/", body).json()["id"]

    small, large = made("Small", 1), made("Large", 40)
    made("Soon after", 40)
    assert made("Large", 40) == large
    let_pass(minutes=11)
    made("Later", 40)
    assert Submission.objects.count() == 2 and made("Small", 1) == small


def test_a_refusal_is_not_kept(db, settings):
    script = Visitor(Idempotency_Key=KEY)
    settings.HEATMAP_ANONYMOUS_RUN = False
    refusal(script.post("/api/traces/", QUICK), 403)
    settings.HEATMAP_ANONYMOUS_RUN = True
    script.submit()


def test_someone_else_with_the_same_key_gets_a_trace_of_their_own(db):
    first, second = (Visitor(f"192.0.2.{n}", Idempotency_Key=KEY).submit() for n in (1, 2))
    assert first["id"] != second["id"]


@pytest.mark.parametrize(("answer", "age"), [({"answer": ""}, {"minutes": 3}), ({}, {"hours": 25})])
def test_a_key_is_free_again_once_its_request_died_or_its_answer_expired(db, answer, age):
    script = Visitor(Idempotency_Key=KEY)
    first = script.submit()
    Submission.objects.update(**answer)
    let_pass(**age)
    assert script.submit() != first and Submission.objects.count() == 1


def test_a_repeat_does_not_wait_for_the_first_for_ever(db, settings):
    script, settings.HEATMAP_WAIT_SECONDS = Visitor(Idempotency_Key=KEY), 0.05
    script.submit()
    Submission.objects.update(answer="")
    assert "sent twice" in refusal(script.post("/api/traces/", QUICK), 503)["message"]


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Basic Y2xhc3M6c2hhcmVkIHBhc3N3b3Jk"}, {"X_Manage_Key": "-"}]
)
def test_a_key_that_could_be_guessed_is_refused_without_credentials(db, headers):
    error = refusal(Visitor(Idempotency_Key="retry-1", **headers).post("/api/traces/", QUICK), 400)
    assert "at least 20 characters" in error["message"] and not TraceRow.objects.exists()


def test_with_a_token_any_key_will_do(member):
    script = Visitor(Idempotency_Key="1", Authorization=f"Bearer {ApiToken.objects.issue(member.pk, 'CI')}")
    assert script.submit() == script.submit()
