from datetime import timedelta

from django.utils import timezone

from tests.support.visitor import refusal
from traces.access.quota import expire_anonymous
from traces.models import Collection, CollectionItem, TraceRow

ADMIN = "/admin/traces/collection/"


def make(visitor, trace, **fields):
    items = [{"url": f"/t/{trace['id']}/", "caption": "A rude caption"}]
    return visitor.post("/api/collections/", {"title": "A story", "items": items, **fields}).json()


def test_a_collection_moves_to_the_account_and_is_deleted_with_it(browser, member, store):
    collection = make(browser, store(visibility="public"), visibility="private")

    page = browser.client.post("/account/sign-in/", member.credentials, follow=True)

    assert "This browser holds 1 collection" in page.text and Collection.objects.get().owner is None
    browser.client.post("/account/adopt/", {"trace": collection["id"]})
    assert Collection.objects.get().owner == member and browser.get(collection["url"]).status_code == 200
    assert "1 collection" in browser.get("/account/delete/").text
    browser.client.post("/account/delete/", {"password": member.credentials["password"]})
    assert [kind.objects.count() for kind in (Collection, CollectionItem, TraceRow)] == [0, 0, 1]


def test_the_operator_finds_a_reported_collection_reads_it_and_hides_it(admin_client, api, store):
    collection = make(api, store(visibility="public"), visibility="public")
    assert collection["id"] in admin_client.get(ADMIN, {"q": f"http://localhost{collection['url']}"}).text
    assert "A rude caption" in admin_client.get(f"{ADMIN}{collection['id']}/change/").text

    admin_client.post(ADMIN, {"action": "hide", "_selected_action": collection["id"]})

    refusal(api.get(f"/api/collections/{collection['id']}/"), 404)
    assert api.read("/api/collections/")["results"] == [] and "A story" not in api.get("/").text


def test_an_old_collection_without_an_account_expires_but_the_tour_does_not(member, settings):
    settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS, old = 1, timezone.now() - timedelta(days=2)
    for title, columns in (("Old", {}), ("Tour", {"client": "examples"}), ("Owned", {"owner": member})):
        Collection.objects.create(title=title, created_at=old, **columns)
    Collection.objects.create(title="New")

    expire_anonymous()

    assert sorted(Collection.objects.values_list("title", flat=True)) == ["New", "Owned", "Tour"]
