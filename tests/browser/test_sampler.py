"""The live sampler, against `transformers`' own logits processors in float64."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from inference.params import Params
from tests.support.chromium import PHONE, assert_accessible, trace_id, wait_for_end
from tests.support.reference import entropy, plain_logits, plain_model, processed_probs

PROMPT_LENGTH = 5
FIELDS = {"Temperature": "temperature", "Top-k": "sample_top_k", "Top-p": "top_p", "Min-p": "min_p"}
BARS = """() => [...document.querySelectorAll(".sampler-bars tr[data-share]")].map((row) => ({
  share: Number(row.dataset.share), name: row.cells[0].textContent, text: row.cells[2].textContent,
  isRest: row.classList.contains("is-rest") }))"""


@pytest.fixture(scope="module")
def exact(gpt2_folder):
    """Call it for the sampler's probabilities at a step, likeliest first."""

    def probs(trace, step, params):
        ids = [token["token_id"] for token in trace["prompt_tokens"] + trace["steps"][:step]]
        logits = plain_logits(plain_model(gpt2_folder), ids)[-1]
        return processed_probs(logits, ids, params, ids[PROMPT_LENGTH:]).sort(descending=True).values

    return probs


def open_sampler(page, trace, query=""):
    page.goto(f"{trace['url']}?view=sampler{query}")
    expect(page.locator(".sampler-bars")).to_be_visible()


def number(page, name):
    text = page.locator(f".sampler .figures div:has(dt:text-is('{name}')) dd").inner_text()
    return float(text.split()[0].replace(",", ""))


def assert_shows(page, probs):
    start = 0
    for bar in page.evaluate(BARS):
        end = start + (int(re.sub(r"\D", "", bar["name"])) if bar["isRest"] else 1)
        share, start = float(probs[start:end].sum()), end
        assert bar["share"] == pytest.approx(share, abs=1e-3)
        shown = 0 if bar["text"] == "cut" else float(bar["text"].strip("<>%")) / 100
        assert shown == pytest.approx(share, abs=1.1e-3)
    assert start == len(probs)
    assert number(page, "Entropy") == pytest.approx(float(entropy(probs)), abs=1e-3)
    assert number(page, "Tokens kept") == pytest.approx(int((probs > 0).sum()), rel=1e-3)


def drag(page, name, across):
    """Press on a slider and move to that share of its width, without letting go. Returns its setting."""
    slider = page.get_by_role("slider", name=name)
    box = slider.bounding_box()
    slider.hover()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * across, box["y"] + box["height"] / 2, steps=4)
    value = float(slider.input_value())
    return {FIELDS[name]: int(value) if name == "Top-k" else value}


def type_exactly(page, **settings):
    for name, field in FIELDS.items():
        if field in settings:
            page.get_by_label(f"Exact {name.lower()}").fill(str(settings[field]))
            page.keyboard.press("Enter")


def test_each_slider_gives_the_engines_probabilities_with_no_request(page, cat, exact):
    requests, params = [], Params()
    open_sampler(page, cat)
    assert_shows(page, exact(cat, 0, params))
    page.wait_for_load_state("networkidle")
    page.on("request", lambda request: "/api/" in request.url and requests.append(request.url))
    for name, across in [("Temperature", 0.45), ("Top-p", 0.7), ("Top-k", 0.3), ("Min-p", 0.6)]:
        moved = replace(params, **drag(page, name, across))
        assert moved != params
        params = moved
        assert_shows(page, exact(cat, 0, params))
        page.mouse.up()
    expect(page.locator(".cut-line")).to_contain_text("top-k, top-p and min-p cut")

    for settings in [(0, 0, 1, 0), (0.01, 0, 0.5, 0), (5, 40_000, 1, 0.1), (5, 0, 1, 0), (2, 0, 0.99, 0)]:
        typed = dict(zip(FIELDS.values(), settings, strict=True))
        type_exactly(page, **typed)
        probs = exact(cat, 0, Params(**typed))
        assert_shows(page, probs)
    assert requests == []
    expect(page).to_have_url(re.compile("temperature=2&top_p=0.99"))
    page.reload()
    expect(page.locator(".sampler-bars")).to_be_visible()
    assert_shows(page, probs)
    assert_accessible(page)


def test_the_traces_penalties_come_first_and_a_run_draws_from_what_was_shown(page, site, exact):
    own = {"repetition_penalty": 1.6, "frequency_penalty": 0.5, "logit_bias": {11: 1.5}}
    trace = site.make_trace(prompt="The cat sat on the", seed=7, max_new_tokens=8, probes=[], **own)
    open_sampler(page, trace, f"&token={PROMPT_LENGTH + 5}&temperature=1.5&top_k=3&min_p=nonsense")
    probs = exact(trace, 5, Params(temperature=1.5, sample_top_k=3, **own))
    assert_shows(page, probs)
    expect(page.locator(".sampler")).to_contain_text(
        "logit bias, repetition penalty 1.6 and frequency penalty 0.5 come before the sliders"
    )
    page.get_by_role("button", name="Run with these").dblclick()
    page.wait_for_url(lambda url: trace["id"] not in url)
    wait_for_end(page)
    made = site.wait_for({"id": trace_id(page)})
    assert [step["token"] for step in made["steps"][:5]] == [step["token"] for step in trace["steps"][:5]]
    drawn_from = site.get(f"/api/traces/{made['id']}/parts/candidates/").json()[PROMPT_LENGTH + 5]
    assert drawn_from["processed"]["probs"][:4] == pytest.approx(probs[:4].tolist(), abs=1e-3)
    expect(page.locator(".sampler-bars")).to_be_visible()
    assert_shows(page, probs)


def test_an_embed_has_the_sliders_beside_the_chart_and_cannot_run(new_page, cat):
    page = new_page(viewport={"width": 760, "height": 560})
    page.goto(f"{cat['url']}embed/?view=sampler")
    expect(page.locator(".sampler-bars tbody tr").first).to_be_in_viewport()
    expect(page.get_by_role("slider", name="Temperature")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Run with these")).to_have_count(0)


def test_a_hundred_draws_on_a_phone_are_of_kept_tokens_and_name_the_unlikeliest(new_page, cat):
    page = new_page(**PHONE)
    open_sampler(page, cat, "&top_k=2")

    def draw():
        page.get_by_role("button", name="Draw 100").tap()
        expect(page.locator(".draws")).to_be_visible()
        items = page.locator(".draws li").all()
        counts = page.locator(".draws li").evaluate_all("all => all.map((li) => Number(li.dataset.count))")
        assert sum(counts) == 100
        return len(items), set(page.locator(".draws .chip").all_inner_texts())

    assert draw() == (2, {"␣floor", "␣bed"})
    type_exactly(page, temperature=5, sample_top_k=0)
    expect(page.locator(".draws")).to_have_count(0)
    count, names = draw()
    assert min(count, len(names)) > 90
    assert_accessible(page)
