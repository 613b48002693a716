import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import assert_accessible, drop_file, figure
from tests.support.needs import shared_file
from tests.support.samples import SAMPLES

ENTRIES = [
    {"token": "Good", "logprob": -0.5, "top_logprobs": [{"token": "Good", "logprob": -0.5}]},
    {"token": " night", "logprob": -9999.0, "top_logprobs": [{"token": " day", "logprob": -0.1}]},
]
RESPONSE = json.dumps({"choices": [{"message": {"content": "Good night"}, "logprobs": {"content": ENTRIES}}]})


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_opens_with_its_text_its_total_and_no_errors(page, site, name):
    counts, totals, start = SAMPLES[name]
    imported = site.post("/api/imports/", files={"file": shared_file(f"samples/{name}").read_bytes()}).json()
    assert [len(site.progress(trace)["steps"]) for trace in imported["traces"]] == counts
    page.goto(imported["traces"][0]["url"])
    expect(page.get_by_text("Imported:")).to_be_visible()
    assert "".join(page.locator("#text .token:not(.is-prompt)").all_text_contents()).startswith(start)
    expect(page.locator("#totals")).to_contain_text(f"{abs(totals[0]):,.2f}")
    page.locator("#text .token-text").press("End")
    expect(page.locator("#inspector")).not_to_contain_text("Loading")
    expect(page.locator("#views :is(.grid, .placeholder:not(:has(.spinner)))")).to_be_visible()
    for wrong in ("\ufffd", "NaN", "undefined"):
        assert wrong not in page.locator("main").inner_text()


def test_a_dropped_file_shows_what_it_lacks_as_unknown_and_can_be_scored_here(page):
    page.goto("/import/")
    drop_file(page, "saved.json", RESPONSE)
    page.get_by_role("button", name="Import", exact=True).click()
    page.locator("#text .token.unknown[data-token]").click()
    for name in ("Probability", "Rank", "Entropy"):
        expect(figure(page, name)).to_have_text("unknown")
    expect(page.locator(".inspector-token")).to_contain_text("id unknown")
    expect(page.locator("#heading")).to_contain_text("Imported")
    expect(page.locator(".candidates")).not_to_contain_text("Branch")
    page.get_by_label("Colour by").select_option("entropy")
    expect(page.locator("#legend")).to_have_text("The imported file gives no entropy.")
    assert_accessible(page)
    page.get_by_role("button", name="Compare").first.click()
    page.locator("#score-model").select_option("gpt2")
    page.get_by_role("button", name="Score and compare").click()
    expect(page.locator("#text-b")).to_contain_text("Good night")
    page.get_by_label("Colour by change in").select_option("entropy")
    expect(page.locator("#colours")).to_contain_text("The entropy of A’s tokens is not known.")


def test_a_file_dropped_after_a_refused_paste_waits_for_its_title_and_replaces_the_text(page, errors):
    page.goto("/import/")
    page.get_by_label("Or paste it").fill("Hello")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("alert").first).to_have_text(re.compile(r"^\s*The file starts with 'Hello'"))
    drop_file(page, "saved.json", RESPONSE)
    assert "400" in errors.pop()
    page.get_by_role("button", name="Remove the file").click()
    expect(page.get_by_label("Or paste it")).to_have_value("Hello")
    drop_file(page, "saved.json", RESPONSE)
    page.keyboard.type("At night")
    page.get_by_label("Only me").check()
    assert_accessible(page)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("At night")


def test_pasted_text_imports_without_javascript(new_page):
    page = new_page(java_script_enabled=False)
    page.goto("/import/")
    page.get_by_label("Or paste it").fill(RESPONSE)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#text")).to_have_text("Good night")


def test_a_file_past_the_limit_is_refused_before_it_is_sent(page, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(60_000_000)
    page.goto("/import/")
    page.set_input_files("[type=file]", tmp_path / "huge.json")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("it has 60,000,000")


def test_a_batchs_traces_are_in_sight_on_a_phone(new_page):
    page = new_page(viewport={"width": 390, "height": 844})
    page.goto("/import/")
    page.get_by_label("Or paste it").fill(f'{RESPONSE}\n{{"error": "Timeout"}}\n{RESPONSE}')
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("Imported 2 traces.")).to_be_in_viewport()
    expect(page.locator(".cards li").first).to_be_in_viewport()
