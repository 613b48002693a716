"""The header, the tour, and the ways from the gallery's box to the other forms."""

import re

from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible


def test_the_header_leads_to_a_new_exercise_and_to_mine(new_page):
    page = new_page(**PHONE)
    page.goto("/import/")
    header = page.get_by_role("navigation", name="Site")
    header.get_by_role("button", name="New").press("Enter")
    for name in ("trace", "study", "collection", "exercise"):
        expect(header.get_by_role("link", name=f"New {name}")).to_be_in_viewport(ratio=1)
    assert_accessible(page)
    header.get_by_role("link", name="New exercise").click()
    dialog = page.get_by_role("dialog", name="New exercise")
    dialog.get_by_label("Title").fill("Week 4")
    dialog.get_by_role("button", name="Create").dblclick()
    expect(page.get_by_label("Instructions")).to_be_visible()
    expect(page).to_have_url(re.compile(r"/c/\w+/$"))

    page.keyboard.press("Escape")
    header.get_by_role("link", name="Mine").click()
    expect(page.locator(".card h3")).to_have_text(["Week 4"])
    expect(page.locator(".card")).to_be_in_viewport()
    # The link is now to the page that is open.
    header.get_by_role("button", name="New").click()
    header.get_by_role("link", name="New collection").click()
    expect(page.get_by_role("dialog", name="New collection")).to_be_visible()


def test_the_gallerys_tabs_keep_the_typed_prompt_and_the_model(page):
    typed = "Is 2 < 3?\nSay yes or no."
    page.goto("/")
    page.get_by_label("Prompt").fill(typed)
    page.get_by_label("Model", exact=True).select_option("pythia-70m")

    page.get_by_role("button", name="Score an answer").click()
    expect(page.get_by_role("radio", name="Score an answer")).to_be_checked()
    expect(page.get_by_label("Prompt", exact=True)).to_have_value(typed)
    expect(page.get_by_label("Model", exact=True)).to_have_value("pythia-70m")
    expect(page.locator(".field-error:visible")).to_have_count(0)

    page.go_back()
    page.get_by_role("button", name="Chat").click()
    expect(page.get_by_label("Text of message 1")).to_have_value(typed)
    expect(page.locator(".message-head .hint")).to_have_text("Message 1")
    # Pythia cannot chat.
    expect(page.get_by_label("Model", exact=True)).to_have_value("smollm2-135m-instruct")

    page.go_back()
    page.get_by_role("link", name="Study many cases").click()
    expect(page.get_by_label("Prompt", exact=True).first).to_have_value(typed)
    expect(page.get_by_label("Model", exact=True).first).to_have_value("pythia-70m")


def test_the_tour_has_a_start_and_ends_on_a_link(page, site, cat):
    items = [{"url": f"{cat['url']}?token={token}"} for token in (5, 6)]
    tour = site.post("/api/collections/", {"title": "Tour", "items": items, "share_unlisted": True}).json()
    # The shared site has no examples, so this collection is marked as theirs.
    mark = "from traces.models import Collection\n"
    mark += f"Collection.objects.filter(pk={tour['id']!r}).update(client='examples')"
    assert site.run("shell", "-c", mark).returncode == 0
    page.goto(tour["url"])
    page.get_by_role("button", name="Start the tour").click()
    onward = page.get_by_role("link", name="Try your own")
    expect(onward).to_be_hidden()
    page.locator("#slide-next").click()
    page.keyboard.press("Tab")
    expect(onward).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="New trace")).to_be_visible()
