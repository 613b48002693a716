"""Captions are rendered when they are written, within limits."""

from importlib import import_module

import pytest
from django.apps import apps
from msgspec.structs import replace

from tests.support.visitor import Visitor, refusal
from traces import storage
from traces.collections import editing, showing
from traces.models import Collection, CollectionItem
from traces.render import captions

API = "/api/collections/"
REPEATED_LINK = f"[a]: https://x.example/{'é' * 900}\n\n" + "[a] " * 250
DEEP_QUOTE = ">" * 11 + " deep"


@pytest.fixture
def owner(db):
    return Visitor.browser()


@pytest.fixture
def collect(owner, store):
    url = f"/t/{store(visibility='public')['id']}/"

    def collect(*texts, query=""):
        items = [{"url": url + query, "caption": text} for text in texts]
        return owner.post(API, {"title": "Views", "items": items})

    collect.url = url
    return collect


def test_a_page_shows_the_latest_caption_without_rendering_it(owner, collect, monkeypatch):
    collection = collect("**one**", "**two**").json()
    owner.send(
        "PATCH", f"{API}{collection['id']}/items/{collection['items'][1]['id']}/", {"caption": "*new*"}
    )
    monkeypatch.setattr(captions, "_MARKDOWN", None)
    page = Visitor().get(collection["url"]).text
    assert "<strong>one</strong>" in page and "<em>new</em>" in page and "<strong>two" not in page


@pytest.mark.parametrize(
    ("caption", "cause"),
    [(REPEATED_LINK, "once it is formatted"), (DEEP_QUOTE, "too deeply"), ("- " * 6 + "a", "too deeply")],
    ids=["links", "quotes", "lists"],
)
def test_a_caption_past_a_limit_is_refused_with_its_cause(collect, caption, cause):
    message = refusal(collect("Fine.", caption), 400)["message"]
    assert message.startswith("Item 2: ") and cause in message
    assert not Collection.objects.exists()


@pytest.mark.parametrize(
    "caption",
    [
        ">" * 10 + " end",
        "- " * 5 + "end",
        "語" * 1997 + "end",
        "[a]: https://x.example\n\n" + "[a] " * 99 + "end",
    ],
    ids=["quotes", "lists", "long", "links"],
)
def test_a_caption_at_the_limits_is_shown_whole(caption):
    assert "end" in captions.caption_html(caption)


def test_the_captions_of_one_request_share_an_allowance_of_time(collect, monkeypatch):
    monkeypatch.setattr(editing, "MAX_SECONDS", 0)
    assert "Add the rest one by one" in refusal(collect(*["**a**"] * 100), 400)["message"]


def test_an_address_is_measured_as_it_is_stored(collect):
    assert "percent-encoded" in refusal(collect("", query="?q=" + "語" * 1000), 400)["message"]


def test_items_count_against_the_rate_limit(owner, collect, settings):
    settings.HEATMAP_RATE_LIMIT = (5, 60)
    collection = collect(*[""] * 40).json()
    items = f"{API}{collection['id']}/items/"
    item = f"{items}{owner.post(items, {'url': collect.url}).json()['id']}/"
    assert owner.send("PATCH", item, {"caption": "a"}).status_code == 200
    refusal(owner.post(items, {"url": collect.url}), 429)
    refusal(owner.send("PATCH", item, {"caption": "b"}), 429)
    assert CollectionItem.objects.filter(caption="a").count() == 1 and CollectionItem.objects.count() == 41
    assert owner.send("DELETE", item).status_code == 204


def test_stored_captions_are_rendered_by_the_upgrade_and_none_is_lost(owner, collect):
    stored = ["**bold**", REPEATED_LINK, DEEP_QUOTE + " <b>"]
    collection = collect(*[""] * len(stored)).json()
    for item, caption in zip(collection["items"], stored, strict=True):
        CollectionItem.objects.filter(pk=item["id"]).update(caption=caption)
    import_module("traces.migrations.0005_stored_captions_and_addresses").render_captions(apps, None)

    page = Visitor().get(collection["url"]).text
    assert "<strong>bold</strong>" in page and "[a] [a]" in page and "&gt;" * 11 + " deep &lt;b&gt;" in page
    assert [item["caption"] for item in owner.read(f"{API}{collection['id']}/")["items"]] == stored


def test_a_crowded_page_shows_less_of_each_trace(collect, monkeypatch):
    collection = collect("", "").json()
    assert Visitor().get(collection["url"]).text.count('<span class="token ') == 2 * (5 + 6)
    monkeypatch.setattr(showing, "WHOLE_PREVIEWS", 2 / 16)
    assert Visitor().get(collection["url"]).text.count('<span class="token ') == 2 * (2 + 4)


def test_a_card_shows_only_the_start_of_very_long_tokens(api, store, cat_trace):
    steps = [replace(step, token="ж" * 2000, text="ж" * 2000) for step in cat_trace.steps]
    trace = store(replace(cat_trace, steps=steps), visibility="public")
    # As release 1.1.0 stored it.
    storage.write_parts({trace["id"]: storage.pack_parts(preview=storage.Preview([], steps, False, False))})
    page = api.get("/").text
    assert page.count("ж") == 800 and "ж</span>…" in page
