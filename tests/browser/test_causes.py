"""Which words caused a token, activation patching and steering, as a visitor meets them."""

import math
import re
from urllib.parse import parse_qs, urlparse

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, trace_id, wait_for_end
from tests.support.views import answer, choose_view, grid, read, readout

ANNA = "My sister Anna lives in Madrid and I live in Oslo. Where does Anna live?"
JOHN = 1757


def compared_with(page, site):
    page.wait_for_selector("#verdict", timeout=120_000)
    return site.wait_for({"id": parse_qs(urlparse(page.url).query)["b"][0]})


@pytest.fixture(scope="module")
def anna(site):
    return site.make_trace(
        model="smollm2-135m-instruct", prompt=ANNA, temperature=0, max_new_tokens=6, probes=[]
    )


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_madrid_is_the_prompts_strongest_word_and_the_answer_changes_without_it(new_page, site, anna, device):
    page = new_page(**device)
    page.goto(anna["url"])
    page.locator(".token-text .token:not(.is-prompt)", has_text="Madrid").click()
    choose_view(page, "Words")
    words = page.get_by_role("tabpanel", name="Words")
    expect(words.locator(".cause-finding b").first).to_have_text("“Madrid”", timeout=120_000)
    step = next(step for step in anna["steps"] if step["token"] == " Madrid")
    expect(words.locator(".cause-finding")).to_contain_text(f"falls from {math.exp(step['logprob']):.1%}")
    expect(page.locator(".token-text .is-prompt", has_text="Madrid")).to_have_class(re.compile(r"\bdiff-8\b"))
    assert_accessible(page)

    words.get_by_role("button", name="Run without this: Madrid").dblclick()
    without = compared_with(page, site)
    assert without["prompt"] == ANNA.replace(" Madrid", "") and "Madrid" not in without["text"]
    position = len(anna["prompt_tokens"]) + step["step"]
    found = read(site, anna, "influence", token=position, by="word")
    (effect,) = (span["effect"] for span in found["spans"] if span["text"] == " Madrid")
    expect(page.locator(".side-name")).to_have_text(["original", "without “Madrid”"])
    expect(page.locator("#text-a .is-deleted")).to_have_text(" Madrid")
    expect(page.locator("#verdict")).to_contain_text(
        f"“Madrid” at step {step['step']} falls from {math.exp(found['total']):.1%} in the original "
        f"to {100 * math.exp(found['total'] - effect):#.2g}% without “Madrid”"
    )
    expect(page.locator("#text-a [aria-current]")).to_have_text(" Madrid")


def test_a_run_without_the_models_own_word_is_compared_from_the_token_on(page, site):
    trace = site.make_trace(prompt="Tom said:", continuation=" I love New York a lot", probes=[])
    page.goto(f"{trace['url']}?view=words&token=6")
    page.get_by_role("button", name="Run without this: New").click()
    without = compared_with(page, site)
    before, after = (math.exp(step["logprob"]) for step in (trace["steps"][3], without["steps"][0]))
    expect(page.locator("#verdict")).to_contain_text(
        f"“York” at step 3 falls from {before:.1%} in the original to {after * 100:#.2g}% without “New”"
    )
    expect(page.locator(".is-divergence")).to_have_count(0)
    expect(page.locator("#sides [aria-current]")).to_have_text([" York", " York"])
    page.get_by_role("link", name="Swap A and B").click()
    expect(page.locator("#verdict")).to_contain_text("“York” at step 0 rises")


def test_the_headline_names_the_subject_and_a_rival_ranks_by_effect(page, site):
    trace = site.make_trace(prompt="The capital of France is", continuation=" Paris", probes=[])
    words = page.get_by_role("tabpanel", name="Words")
    for query, measure in (({}, "support"), ({"versus_token_id": JOHN}, "effect")):
        spans = read(site, trace, "influence", token=5, by="word", **query)["spans"]
        names = [f"“{span['text'].strip()}”" for span in sorted(spans, key=lambda span: -span[measure])]
        page.goto(f"{trace['url']}?view=words{f'&versus={JOHN}' if query else ''}")
        expect(words.locator(".cause-finding b").first).to_have_text(names[0])
        expect(words.locator(".cause-finding")).to_contain_text("“France”")
        expect(words.locator("tbody bdi")).to_have_text(names)


def test_a_click_splits_a_sentence_into_words_and_the_link_keeps_that(page, site):
    trace = site.make_trace(
        prompt="Tom is a dog. Ann is a cat. Tom is a", continuation=" dog, and", probes=[]
    )
    page.goto(f"{trace['url']}?view=words&by=sentence")
    words = page.get_by_role("tabpanel", name="Words")
    expect(words.locator(".cause-finding")).to_contain_text("“Tom is a")
    page.locator(".token-text .is-prompt", has_text="dog").click()
    words.get_by_label("Explain").select_option(label="“dog, and”")
    page.reload()
    found = read(site, trace, "influence", token=13, end=16, by="word", within="0,5")
    support = next(span["support"] for span in found["spans"] if span["text"] == " dog")
    expect(words.locator("tr", has=page.get_by_text("“dog”", exact=True))).to_contain_text(f"{support:+.2f}")
    expect(words.locator(".cause-finding")).to_contain_text("“dog, and” most")


def test_editing_one_name_gives_the_patching_map_and_a_cell_opens(new_page, site, mary):
    page = new_page(color_scheme="dark")
    page.goto(f"{mary['url']}?view=patching&versus={JOHN}")
    panel = page.get_by_role("tabpanel", name="Patching")
    box, button = (
        panel.get_by_label("Change a word of the prompt"),
        panel.get_by_role("button", name="Map the"),
    )
    box.fill(mary["prompt"].replace("John gave", "Zbigniew gave"))
    expect(panel).to_contain_text("fall out of step at position 10")
    expect(button).to_be_disabled()
    box.fill(mary["prompt"].replace("John gave", "Mary gave"))
    expect(panel.locator(".chip.diff-1")).to_have_text(["␣Mary"])
    button.click()
    expect(readout(page, "Patching map")).to_contain_text("layer 9 at “␣to” (position 14)", timeout=120_000)
    expect(panel.locator(".cause-finding")).to_contain_text(
        re.compile(
            "28 times as likely as ␣John here, and 2[45] times less likely with ␣Mary in .* By layer 9"
        )
    )
    expect(grid(page, "Patching map")).to_be_in_viewport(ratio=0.9)

    panel.get_by_role("button", name="Heads").click()
    b = parse_qs(urlparse(page.url).query)["corrupted"][0]
    found = answer(site, "/api/patching/", a=mary["id"], b=b, token=15, versus_token_id=JOHN, site="head")
    expect(readout(page, "Patching map")).to_contain_text("With head")
    for key in ("Home", *["ArrowUp"] * 11, *["ArrowDown"] * 9, *["ArrowRight"] * 9):
        grid(page, "Patching map").press(key)
    page.reload()
    share = (found["values"][9][9] - found["corrupted"]) / (found["clean"] - found["corrupted"])
    expect(readout(page, "Patching map")).to_contain_text(f"{share:.1%} recovered".replace("-", "−"))
    moved, gap = (math.exp(abs(v - found["corrupted"])) for v in (found["values"][9][9], found["clean"]))
    expect(readout(page, "Patching map")).to_contain_text(
        f"factor of {float(f'{moved:.2g}'):g}, where the two runs differ by {float(f'{gap:.2g}'):g}:"
    )
    expect(box).to_have_value(mary["prompt"].replace("John gave", "Mary gave"))
    assert_accessible(page)

    panel.get_by_role("button", name="Open this patched run").click()
    page.wait_for_url(lambda url: mary["id"] not in url)
    wait_for_end(page)
    expect(page.get_by_text("Edited: head 9.9 patched").first).to_be_visible()
    assert site.wait_for({"id": trace_id(page)})["text"] == " Mary"
    expect(page.get_by_role("button", name="Unpin ␣John")).to_be_visible()


def test_the_steering_form_opens_the_steered_text_beside_the_plain_one(page, site, cat):
    page.goto(f"{cat['url']}?view=steering")
    form = page.get_by_role("tabpanel", name="Steering")
    expect(form).to_be_in_viewport()
    form.get_by_label("Toward").fill("I talk about weddings")
    form.get_by_label("Away from").fill("I talk about")
    form.get_by_label("Strength").fill("1e9")
    form.get_by_label("Strength").press("Enter")
    assert not form.get_by_label("Strength").evaluate("input => input.validity.valid")
    form.get_by_label("Strength").fill("2.5")
    form.get_by_label("Strength").press("Enter")
    steered = compared_with(page, site)
    (edit,) = steered["params"]["edits"]
    assert (edit["layer"], edit["strength"], steered["params"]["seed"]) == (6, 2.5, 7)
    assert steered["text"] != cat["text"]
    both = "toward “I talk about weddings”, away from “I talk about”"
    expect(page.locator("#sides")).to_contain_text(f"steered ×2.5 {both}")

    page.go_back()
    page.reload()
    for name, typed in {
        "Toward": "I talk about weddings",
        "Away from": "I talk about",
        "Strength": "2.5",
    }.items():
        expect(form.get_by_label(name)).to_have_value(typed)
    page.goto(f"/t/{steered['id']}/")
    expect(page.locator("#heading")).to_contain_text(both)
    assert both in page.evaluate("JSON.parse(document.getElementById('trace').textContent).caption")
