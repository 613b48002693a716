"""Reading one trace: colours, the inspector, the Candidates view, and the URL that keeps it all."""

import math
import re

from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, figure

PROMPT_LENGTH = 5
SELECTED = "#text [aria-current]"
SWATCH_CONTRASTS = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const sample = document.querySelector("#text .token");
  return Object.entries({ heat: 8, tone: 8, diff: 9 }).flatMap(([family, count]) =>
    Array.from({ length: count }, (_, level) => {
      sample.className = `token ${family}-${level}`;
      const { color, backgroundColor } = getComputedStyle(sample);
      const ratio = luminance(color) / luminance(backgroundColor);
      return Math.max(ratio, 1 / ratio);
    }));
}"""


def levels(page):
    classes = page.locator("#text .token:not(.is-prompt)").evaluate_all("all => all.map((t) => t.className)")
    return [int(re.search(r"heat-(\d)", names)[1]) for names in classes]


def test_each_colour_mode_has_a_fixed_scale_and_its_legend(page, cat):
    steps = cat["steps"]
    shares = [math.exp(step["logprob"] - step["top_logprob"]) for step in steps]
    expected = {
        "Surprisal": [min(7, int(-step["logprob"] / 1.5)) for step in steps],
        "Entropy": [min(7, int(step["entropy"])) for step in steps],
        "Rank": [min(7, 2 * math.ceil(math.log10(step["rank"]))) for step in steps],
        "Relative to top choice": [
            sum(s < e for e in (0.99, 0.75, 0.5, 0.25, 0.1, 0.03, 0.01)) for s in shares
        ],
    }
    page.goto(cat["url"])
    legends = {page.locator("#legend svg").text_content()}
    for mode, wanted in expected.items():
        page.get_by_label("Colour by").select_option(label=mode)
        assert levels(page) == wanted, mode
        legends.add(page.locator("#legend svg").text_content())
    assert len(legends) == 5


def test_text_is_readable_on_every_colour_in_light_and_dark(page, cat):
    page.goto(cat["url"])
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert min(page.evaluate(SWATCH_CONTRASTS)) >= 4.5


def test_the_inspector_sets_the_model_beside_the_sampler_with_cuts_and_the_rest(page, site):
    trace = site.make_trace(prompt="The cat sat on the", sample_top_k=2, seed=7, max_new_tokens=1, probes=[])
    choice = site.get(f"/api/traces/{trace['id']}/parts/candidates/").json()[PROMPT_LENGTH]
    model, sampler = choice["model"]["probs"], choice["sampler_probs"]
    page.goto(trace["url"])
    rows = page.locator(".candidates tbody tr")
    expect(rows.nth(0).locator("th, .bar")).to_have_text(["␣floor", "7.6%", f"{sampler[0]:.1%}"])
    expect(rows.nth(2)).to_contain_text("cut: top-k")
    expect(rows.last.locator("th, .bar")).to_have_text(["All others", f"{1 - sum(model[:8]):.1%}", "0%"])
    page.get_by_role("button", name=f"Show all {len(model)} candidates").click()
    expect(rows).to_have_count(len(model) + 1)


def test_one_sentence_tells_a_first_choice_from_the_samplers_luck(page, cat):
    first = next(step for step in cat["steps"] if step["rank"] == 1)
    lucky = next(step for step in cat["steps"] if step["rank"] == 2)
    page.goto(cat["url"])
    for index, sentence in [
        (PROMPT_LENGTH + first["step"], f"The model’s first choice, at {math.exp(first['logprob']):.1%}"),
        (PROMPT_LENGTH + lucky["step"], "The sampler’s luck: this was the model’s 2nd choice"),
        (1, "Part of the prompt."),
        (0, "The first token has no prediction"),
    ]:
        page.click(f"#text [data-token='{index}']")
        expect(page.locator(".verdict")).to_contain_text(sentence)


def test_next_surprise_jumps_to_the_next_unlikely_token(page, cat):
    surprise = next(step for step in cat["steps"][1:] if math.exp(step["logprob"]) < 0.03)
    page.goto(cat["url"])
    page.get_by_role("button", name="Next surprise").click()
    expect(page.locator(SELECTED)).to_have_attribute("data-token", str(PROMPT_LENGTH + surprise["step"]))


def test_reload_and_back_keep_the_token_the_view_and_the_colours(page, cat):
    page.goto(cat["url"])
    page.click("#text [data-token='8']")
    page.get_by_label("Colour by").select_option("entropy")
    page.get_by_role("tab", name="Layers").click()
    page.click("#text [data-token='12']")
    page.reload()
    expect(page.locator(SELECTED)).to_have_attribute("data-token", "12")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Layers")
    page.go_back()
    page.go_back()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Candidates")
    expect(page.locator(SELECTED)).to_have_attribute("data-token", "8")
    expect(page.get_by_label("Colour by")).to_have_value("entropy")


def test_a_mangled_link_opens_at_the_first_step(page, cat):
    page.goto(f"{cat['url']}?token=9999&view=__proto__&colour=constructor&basis=%00")
    expect(page.locator(SELECTED)).to_have_attribute("data-token", str(PROMPT_LENGTH))
    expect(page.locator("#views .grid-text").first).to_be_visible()


def test_selecting_in_the_chart_or_the_candidates_selects_everywhere(page, cat, site):
    last = PROMPT_LENGTH + len(cat["steps"]) - 1
    raw = site.get(f"/api/traces/{cat['id']}/parts/candidates/").json()[last - 1]["raw"]
    page.goto(f"{cat['url']}?basis=both")
    expect(page.locator("#views h3")).to_have_text([re.compile("^With temperature"), re.compile("^Sampler")])

    page.get_by_role("slider").press("End")
    expect(page.locator(SELECTED)).to_have_attribute("data-token", str(last))
    expect(page.locator("#views .grid-caption", has_text=f"step {last - PROMPT_LENGTH}")).to_have_count(2)

    page.locator("#views .grid-scroller").first.press("ArrowLeft")
    expect(page.locator(SELECTED)).to_have_attribute("data-token", str(last - 1))
    expect(page.locator("#views .readout").first).to_contain_text(f"{raw['probs'][0]:.1%}")
    expect(figure(page, "Rank")).to_have_text(str(cat["steps"][-2]["rank"]))


def test_on_a_phone_the_inspector_is_a_sheet_that_leaves_the_token_in_sight(new_page, cat):
    page = new_page(**PHONE)
    page.goto(cat["url"])
    page.tap("#text [data-token='26']")
    expect(page.locator(".verdict")).to_be_in_viewport()
    expect(page.locator(".candidates")).to_be_hidden()
    page.get_by_role("button", name="Details").tap()
    expect(page.locator(".candidates")).to_be_in_viewport()
    token, sheet = page.locator(SELECTED).bounding_box(), page.locator("#inspector").bounding_box()
    assert 0 <= token["y"] <= sheet["y"] - token["height"]
    assert round(sheet["y"] + sheet["height"]) == PHONE["viewport"]["height"]
    assert_accessible(page)
