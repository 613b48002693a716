from tests.support.visitor import Visitor
from traces.models import ApiToken, Job, Part

DELETE = "/account/delete/"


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
