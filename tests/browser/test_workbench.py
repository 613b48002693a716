"""The frame of the trace page: one text, kept in sight, which the open view may colour."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.conversations import said
from tests.support.views import grid, open_view

SELECTED = "#text [aria-current]"
MESSAGES = [
    said("user", "What is the capital of France?"),
    said("assistant", "Paris."),
    said("user", "Count from one to ten, in words."),
]
ANSWER = "One, two, three, four, five, six, seven, eight, nine, ten."
# Whether the middle of an element is on the screen with nothing over it.
IS_UNCOVERED = """(element) => {
  const { x, y, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


@pytest.fixture(scope="module")
def chat(site):
    return site.make_trace(model="smollm2-135m-instruct", messages=MESSAGES, continuation=ANSWER)


def fill_of(token):
    return token.evaluate("(token) => getComputedStyle(token).backgroundColor")


@pytest.mark.parametrize("has_script", [True, False])
def test_a_conversation_shows_its_messages_and_folds_the_template(new_page, chat, has_script):
    page = new_page(java_script_enabled=has_script)
    page.goto(chat["url"])
    expect(page.locator(SELECTED)).to_have_count(int(has_script))
    texts = [*(message["content"] for message in MESSAGES), ANSWER]
    expect(page.locator(".turn-text:visible")).to_have_text(texts)
    expect(page.locator(".turn-role:visible")).to_have_text(["User", "Assistant"] * 2)
    page.get_by_label("Show the template").check()
    expect(page.locator("#text")).to_contain_text("You are a helpful AI assistant", use_inner_text=True)


def test_a_link_to_a_folded_token_unfolds_it(page, chat):
    page.goto(f"{chat['url']}?token=5")
    expect(page.locator(SELECTED)).to_be_in_viewport()


def test_the_prompt_is_grey_until_asked_for_and_the_link_keeps_that(page, cat):
    open_view(page, cat["url"])
    unlikely, likely = (page.locator(f"#text [data-token='{index}']") for index in (1, 4))
    assert fill_of(unlikely) == fill_of(likely)
    page.get_by_label("Colour the prompt").check()
    open_view(page, page.url)
    assert fill_of(unlikely) != fill_of(likely)


def test_the_answer_the_inspector_and_each_view_start_on_the_first_screen(page, chat):
    open_view(page, chat["url"])
    for tab in page.get_by_role("tab").all():
        tab.click()
        expect(page.locator("#tab-panel > .slot")).to_be_in_viewport()
        assert page.locator("#tab-panel > .slot").bounding_box()["y"] < 700
        assert page.evaluate("scrollY") == 0
    for part in (page.locator("#text .token").last, page.locator(".verdict"), page.locator(".candidates")):
        expect(part).to_be_in_viewport(ratio=1)


def test_a_view_colours_the_one_text_which_stays_in_sight_and_gives_it_back(page, cat):
    toned = page.locator(".token[class*=tone-]")
    open_view(page, f"{cat['url']}?view=attention&token=20")
    expect(page.locator(".token-text")).to_have_count(1)
    expect(page.locator("#legend")).to_contain_text("Attention weight")
    page.get_by_role("slider", name="Angle from Q").scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 300 and page.locator(SELECTED).evaluate(IS_UNCOVERED)

    page.get_by_label("Colour by").select_option("entropy")
    expect(toned).to_have_count(0)
    page.get_by_label("Colour by").select_option(label="Attention")
    expect(toned.first).to_be_visible()
    page.get_by_role("tab", name="Layers").click()
    expect(toned).to_have_count(0)
    expect(page.locator("#legend")).to_contain_text("Entropy")


def test_on_a_phone_a_link_opens_on_its_view_under_the_selected_token(new_page, chat):
    page = new_page(**PHONE)
    open_view(page, f"{chat['url']}?view=layers")
    for part in (SELECTED, "[role=tab][aria-selected=true]", ".finding"):
        assert page.locator(part).evaluate(IS_UNCOVERED), part
    assert_accessible(page)


def test_on_a_phone_a_long_choice_in_a_list_does_not_widen_the_page(new_page, cat):
    page = new_page(**PHONE)
    open_view(page, f"{cat['url']}?view=words&token=8")
    expect(page.get_by_label("Explain")).to_be_in_viewport(ratio=1)


def test_on_a_phone_the_strongest_head_needs_no_search(new_page, cat, mary):
    page = new_page(**PHONE)
    open_view(page, f"{cat['url']}?view=attention")
    expect(grid(page, "Heads").locator(".grid-label", has_text="H11")).to_be_visible()
    open_view(page, f"{mary['url']}?view=parts&versus=1757")
    expect(grid(page, "Each part").locator(".grid-label", has_text="H9")).to_be_visible()


def test_a_conversations_views_open_on_its_own_words(page, chat):
    open_view(page, f"{chat['url']}?view=layers")
    expect(grid(page, "Each layer").locator(".grid-caption").first).to_have_text("step 0")
    page.get_by_role("tab", name="Trajectories").click()
    expect(page.get_by_label("Tokens drawn").locator(".chip")).to_have_text(["␣in", "␣words", ".", "One"])


def test_a_column_names_both_tokens_and_one_step_has_no_chart(page, cat, mary):
    open_view(page, f"{mary['url']}?view=layers")
    expect(page.locator("#step-chart")).to_be_hidden()
    expect(page.locator("#views .grid-label:not(.to-end)").nth(-2)).to_have_text("␣to")
    expect(page.locator("#views .grid-label:not(.to-end)").last).to_have_text("␣Mary")
    page.goto(f"/compare/?a={cat['id']}&b={cat['id']}&view=layers")
    expect(page.locator(".grid-label.is-read").first).to_have_text(re.compile("^␣the$"))
