from tests.support.visitor import Visitor, refusal, route
from traces.models import ApiToken, Job, Part, TraceRow

DELETE, SIGN_IN, ADOPTED = "/account/delete/", "/account/sign-in/", "/account/adopted/"


def test_deleting_an_account_takes_all_that_is_its_own_and_no_more(browser, member, store, django_user_model):
    public = store(owner_id=member.pk, visibility="public")
    strangers_branch = store(parent_id=public["id"])
    ApiToken.objects.issue(member.pk, "laptop")
    browser.client.force_login(member)
    browser.submit()

    page = browser.client.post(DELETE, {"password": member.credentials["password"]}, follow=True)

    assert "Your account is deleted" in page.text and "Sign in" in page.text
    assert [model.objects.count() for model in (django_user_model, ApiToken, Job)] == [0, 0, 0]
    assert set(Part.objects.values_list("trace", flat=True)) == {strangers_branch["id"]}
    assert len(Visitor().steps(strangers_branch)) == 6


def test_a_wrong_password_deletes_nothing_and_guesses_are_limited(browser, member, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    browser.client.force_login(member)
    assert "not your password" in browser.client.post(DELETE, {"password": "a guess"}).text
    assert "Try again in a minute" in browser.client.post(DELETE, {"password": "another"}).text
    assert browser.get("/account/").status_code == 200


def test_a_trace_that_is_given_back_is_the_browsers_again(browser, member):
    given, kept = (browser.submit(visibility="private", title=f"<b>{n}</b>") for n in range(2))
    page = browser.client.post(SIGN_IN, member.credentials, follow=True)
    assert page.text.count("&lt;b&gt;0&lt;/b&gt;") >= 2 and "<b>0" not in page.text

    browser.client.post(ADOPTED, {"trace": [given["id"], "\0"]})
    browser.client.post("/account/sign-out/")

    assert browser.detail(given)["is_owner"]
    refusal(browser.get(route(kept)), 404)
    assert list(member.traces.values_list("pk", flat=True)) == [kept["id"]]


def test_only_what_was_taken_from_this_browser_can_be_given_to_it(browser, member, django_user_model):
    taken = browser.submit()
    browser.client.post(SIGN_IN, member.credentials)
    own = browser.submit()
    elsewhere = Visitor.browser()
    elsewhere.client.handler.enforce_csrf_checks = False
    elsewhere.client.force_login(member)

    elsewhere.client.post(ADOPTED, {"trace": taken["id"]})
    browser.client.post(ADOPTED, {"trace": own["id"]})
    browser.client.post("/account/sign-out/")
    browser.client.force_login(django_user_model.objects.create_user("next in line"))
    browser.client.post(ADOPTED, {"trace": taken["id"]})

    assert TraceRow.objects.filter(owner=member).count() == 2
