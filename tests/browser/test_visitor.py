"""The main job, from a prompt to a shared link, and the run in between."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import DESKTOP, PHONE, assert_accessible, figure, trace_id, wait_for_end
from tests.support.stack import Stack

NEW_TOKENS = "#text .token:not(.is-prompt)"


def start_long_run(page):
    page.goto("/new/")
    page.get_by_label("Prompt", exact=True).fill("One, two, three,")
    page.get_by_text("Sampling", exact=True).click()
    page.get_by_label("New tokens").fill("512")
    page.get_by_label("Temperature").fill("0")
    page.get_by_role("button", name="Run", exact=True).click()


def test_a_visitor_runs_a_prompt_picks_a_token_and_shares_it(new_page, site):
    page = new_page(**PHONE)
    page.goto("/")
    page.get_by_label("Prompt").fill("Once upon a time, there")
    expect(page.locator("#token-preview")).to_contain_text("6 of 1,024 tokens")
    assert_accessible(page)
    page.get_by_role("button", name="Run").click()
    wait_for_end(page)
    steps = site.progress({"id": trace_id(page)})["steps"]

    page.locator("#text .token-text").focus()
    page.keyboard.press("ArrowRight")
    expect(page).to_have_url(re.compile(r"\?token=7$"))
    expect(page.locator(".candidates")).to_be_attached()
    assert_accessible(page)

    friend = new_page()
    friend.goto(page.url)
    for shown in (page, friend):
        expect(shown.locator("#text [aria-current]")).to_have_attribute("data-token", "7")
        expect(shown.locator(".inspector-token")).to_contain_text(f"step 1 · id {steps[1]['token_id']}")
    assert friend.inner_html("#text") == page.inner_html("#text")
    assert float(figure(friend, "Log-prob").inner_text().replace("−", "-")) == round(steps[1]["logprob"], 4)


def test_tokens_arrive_as_they_are_made_and_cancel_keeps_them(page, site):
    start_long_run(page)
    expect(page.locator(NEW_TOKENS).nth(3)).to_be_visible()
    expect(page.locator("#progress")).to_contain_text("Generating")
    expect(page.locator("#views")).to_contain_text("This will show once the text is complete")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#outcome")).to_contain_text("Cancelled")
    steps = site.progress({"id": trace_id(page)})["steps"]
    assert 3 < len(steps) < 512
    expect(page.locator(NEW_TOKENS)).to_have_count(len(steps))


def test_with_no_worker_a_trace_says_its_place_and_what_it_waits_for(page, tmp_path):
    idle = Stack(tmp_path)
    try:
        idle.start("--no-worker").submit(prompt="First")
        page.goto(idle.url + idle.submit(prompt="Second")["url"])
        expect(page.locator("#progress")).to_contain_text("2nd in the queue. No worker")
        expect(page.locator("#text")).to_have_text("Second")
        assert_accessible(page)
        page.close()
    finally:
        idle.close()


def test_the_form_and_the_coloured_text_work_without_javascript(new_page):
    page = new_page(java_script_enabled=False)
    page.goto("/new/")
    page.get_by_label("Prompt", exact=True).fill("The cat sat on the")
    page.get_by_text("Sampling", exact=True).click()
    page.get_by_label("Temperature").fill("0")
    page.get_by_label("New tokens").fill("3")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator(NEW_TOKENS)).to_have_text(["floor", ",", "and"])
    expect(page.locator(NEW_TOKENS).first).to_have_css("background-color", "rgb(250, 168, 112)")
    expect(page.get_by_role("button", name="Share")).to_be_hidden()


def test_a_trailing_space_is_shown_and_warned_of_as_it_is_typed(page):
    page.goto("/new/")
    page.get_by_label("Prompt", exact=True).fill("It is ")
    expect(page.locator("#token-preview .chip")).to_have_text(["It", "␣is", "␣"])
    expect(page.locator("#token-preview .notice")).to_contain_text("ends in a space")


def test_run_again_gives_the_same_trace_whatever_its_seed_and_prompt(page, site):
    first = site.make_trace(prompt="\nA\r\nb\0 ", seed=2**63 - 1, max_new_tokens=6, top_p=0.9, probes=[])
    page.goto(first["url"])
    expect(page.locator(".facts")).to_contain_text(f"seed {2**63 - 1}")
    page.get_by_role("link", name="Run again").click()
    page.get_by_role("button", name="Run", exact=True).click()
    wait_for_end(page)
    second = site.wait_for({"id": trace_id(page)})
    assert second["id"] != first["id"]
    assert (second["params"], second["text"]) == (first["params"], first["text"])


@pytest.mark.parametrize("screen", [PHONE | {"color_scheme": "dark"}, DESKTOP], ids=["dark phone", "desktop"])
def test_every_page_is_accessible_and_fits_the_screen(new_page, site, screen, errors):
    trace = site.make_trace(
        prompt="W" * 90 + "\n" + "-" * 64, max_new_tokens=4, probes=[], visibility="public"
    )
    page = new_page(**screen)
    for path in ("/", "/import/", f"{trace['url']}embed/", "/t/missing/", "/new/"):
        page.goto(path)
        assert_accessible(page)
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("Prompt is required")
    for fold in page.locator(".folds summary").all():
        fold.click()
    assert_accessible(page)
    assert [re.search(r"status of (\d+)", errors.pop(0))[1] for _ in range(2)] == ["404", "400"]
