"""Boxes that take tokens: pins, a branch, the alternative and the text to score."""

import math
import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import assert_accessible, trace_id, wait_for_end
from tests.support.reference import Reference
from tests.support.views import cells, open_view, shown

PIZZA = 14256
DIGITS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")


def probability_in(cell):
    return float(cell.inner_text().split("%")[0].replace("×10", "e").translate(DIGITS)) / 100


def assert_reads(probability_cell, rank_cell, logprobs):
    expect(rank_cell).to_be_visible()
    rank = int(rank_cell.inner_text().split()[-1].replace(",", ""))
    assert rank == pytest.approx(1 + int((logprobs > logprobs[PIZZA]).sum()), abs=3)
    assert probability_in(probability_cell) == pytest.approx(math.exp(logprobs[PIZZA]), rel=0.05)
    return rank


def test_an_unlikely_pin_is_exact_in_the_inspector_the_lens_and_a_comparison(page, site, mary, gpt2_folder):
    ids = [token["token_id"] for token in mary["prompt_tokens"] + mary["steps"]]
    reference = Reference(gpt2_folder, ids)
    logprobs = reference.logits.log_softmax(-1)
    open_view(page, f"{mary['url']}?view=layers&layer=6")
    page.get_by_label("Token to pin").fill("␣pizzas and")
    page.keyboard.press("Enter")
    expect(page.locator(".pins")).to_contain_text("That is 3 tokens")
    page.get_by_label("Token to pin").fill("␣pizza")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"pin={PIZZA}"))
    expect(page.locator(".pins table")).to_be_in_viewport(ratio=1)
    page.reload()
    pinned, in_lens = cells(page.locator(".pins"), "␣pizza"), cells(page.locator("#pinned-lens"), "␣pizza")
    assert assert_reads(pinned.nth(0), pinned.nth(2), logprobs[14]) > 1000
    expect(pinned.nth(1)).to_contain_text(shown(logprobs[14, PIZZA], 4)[:-2])
    assert_reads(in_lens.nth(0), in_lens.nth(1), reference.lens_logprobs(6)[14])
    assert_accessible(page)
    page.get_by_role("button", name="Previous token").click()
    assert_reads(pinned.nth(0), pinned.nth(2), logprobs[13])

    ablate = [{"layer": 0, "mlp": True}]
    other = site.wait_for(site.post(f"/api/traces/{mary['id']}/rerun/", {"ablate": ablate}).json())
    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_label("Or compare it with").fill(other["id"])
    page.keyboard.press("Enter")
    page.wait_for_url("**/compare/**")
    assert_reads(pinned.nth(0), pinned.nth(0), logprobs[13])
    ablated = Reference(gpt2_folder, ids, ablate=ablate).logits.log_softmax(-1)
    assert_reads(pinned.nth(1), pinned.nth(1), ablated[13])
    page.get_by_role("button", name="Unpin ␣pizza").click()
    expect(pinned).to_have_count(0)
    assert "pin=" not in page.url


def test_a_branch_at_the_last_step_offers_the_space_and_goes_on(page, site):
    short = site.make_trace(prompt="The cat sat on the", temperature=0, max_new_tokens=1, probes=[])
    page.goto(short["url"])
    page.get_by_label("Text to branch with").fill("pizza")
    expect(page.locator("#inspector")).to_contain_text("this reads “thepizza”")
    page.get_by_role("button", name="Add the space").click()
    expect(page.locator(".token-preview .chip")).to_have_text(["␣pizza"])
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: short["id"] not in url)
    wait_for_end(page)
    steps = site.wait_for({"id": trace_id(page)})["steps"]
    assert (steps[0]["token_id"], len(steps)) == (PIZZA, 17)


def test_a_typed_alternative_keeps_its_name_in_a_link(page, mary):
    page.goto(f"{mary['url']}?view=parts&versus={PIZZA}")
    expect(page.get_by_label("Against").locator(":checked")).to_have_text("␣pizza")


def test_the_text_to_score_shows_its_tokens_and_reads_the_space_mark(page, site):
    page.goto("/new/")
    page.locator("[name=prompt]").fill("The capital of France is")
    page.get_by_role("radio", name="Score an answer").check()
    field = page.get_by_label("Text to score")
    field.fill("Paris")
    expect(page.locator(".token-preview")).to_contain_text("this reads “isParis”")
    field.fill("␣Paris")
    expect(page.locator(".token-preview")).to_have_text("␣Paris1 token")
    page.get_by_role("button", name="Run", exact=True).click()
    wait_for_end(page)
    assert site.wait_for({"id": trace_id(page)})["text"] == " Paris"
