"""Signing in on a computer that someone else has used."""

from tests.support.visitor import Visitor, refusal, route
from traces.models import Adoption, TraceRow

SIGN_IN, ADOPT, ADOPTED = "/account/sign-in/", "/account/adopt/", "/account/adopted/"


def owned_by(member):
    return set(member.traces.values_list("pk", flat=True))


def test_signing_in_moves_only_what_is_then_chosen(browser, member):
    left, mine = (browser.submit(visibility="private", title=f"<b>{n}</b>") for n in range(2))

    page = browser.client.post(SIGN_IN, member.credentials, follow=True)

    assert page.text.count("&lt;b&gt;0&lt;/b&gt;") >= 2 and "<b>0" not in page.text
    assert "Tick what" in browser.client.post(ADOPT, follow=True).text and owned_by(member) == set()
    browser.client.post(ADOPT, {"trace": [mine["id"], "\0"]})
    browser.client.post("/account/sign-out/")
    assert browser.detail(left)["is_owner"] and owned_by(member) == {mine["id"]}
    refusal(browser.get(route(mine)), 404)


def test_only_this_browsers_things_can_be_moved(browser, member):
    ids = [maker.submit()["id"] for maker in (Visitor.browser(), Visitor())]
    browser.client.force_login(member)

    for form in ({"trace": ids}, {"all": "true"}):
        browser.client.post(ADOPT, form)
    del browser.client.cookies["heatmap_browser"]
    browser.client.post(ADOPT, {"all": "true"})

    assert owned_by(member) == set()


def test_what_an_earlier_release_took_unasked_can_still_be_given_back(browser, member, django_user_model):
    given, kept = (browser.submit(visibility="private") for _ in range(2))
    Adoption.objects.bulk_create(Adoption(row.pk, row.browser_hash) for row in TraceRow.objects.all())
    TraceRow.objects.update(owner=member, browser_hash="")
    browser.client.force_login(django_user_model.objects.create_user("next in line"))
    browser.client.post(ADOPTED, {"trace": kept["id"]})
    browser.client.force_login(member)
    own = browser.submit()
    assert "Taken from this browser" in browser.get("/account/").text

    browser.client.post(ADOPTED, {"trace": [given["id"], own["id"]]})
    browser.client.post(ADOPTED, {"keep": "all"})

    assert owned_by(member) == {kept["id"], own["id"]} and not Adoption.objects.exists()
