"""From the form to an answer under a schema, and what the page says the schema did."""

import json
import math
import re

from playwright.sync_api import expect

from tests.support.chromium import assert_accessible, trace_id, wait_for_end
from tests.support.schemas import MOOD, format_of


def test_the_page_says_what_a_schema_dictated_and_what_the_model_wanted(page, site, errors):
    page.goto("/new/?prompt=The+soup+was+cold.+As+JSON:&temperature=0&max_new_tokens=150")
    page.get_by_label("Response format").fill(json.dumps(format_of({"uniqueItems": True})))
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("main")).to_contain_text("uses uniqueItems")
    assert "400" in errors.pop()
    page.get_by_label("Response format").fill(json.dumps(format_of(MOOD)))
    page.get_by_role("button", name="Run", exact=True).click()
    wait_for_end(page)

    steps = site.get(f"/api/traces/{trace_id(page)}/steps/").json()["steps"]
    (value,) = (step for step in steps if not step["dictated"])
    own, among = math.exp(value["logprob"]), math.exp(value["logprob"]) / value["allowed"]
    notes = page.locator(".schema-notes")
    expect(notes).to_contain_text(f"The model wanted {value['wanted'].replace(' ', '␣')}")
    word = [step for step in steps[value["step"] :] if step["text"].isalnum()]
    whole = math.prod(math.exp(step["logprob"]) / step["allowed"] for step in word)
    expect(notes.get_by_role("button")).to_have_text(re.compile("^(glad|sad|cross)$"))
    expect(notes).to_contain_text(f"{whole:.1%} among the allowed tokens")
    expect(page.locator("#text .token:not(.is-prompt):not(.dictated)")).to_have_text([value["text"]])
    assert own < among

    page.get_by_role("button", name="Next token").click()
    notes.get_by_role("button").click()
    expect(page.locator(".verdict")).to_contain_text(f"{among:.1%} among the allowed tokens")
    expect(page.locator(".candidates tbody tr").first).to_contain_text("cut: schema")
    assert_accessible(page)

    page.goto(f"{page.url}&view=sampler")
    expect(page.locator(".sampler .figures")).to_contain_text("allowed")
    expect(page.locator(".sampler-bars tr[aria-current]")).to_contain_text(value["token"])
