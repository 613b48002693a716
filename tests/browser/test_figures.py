"""Saving the text, a view or a comparison as SVG or PNG."""

import re
from itertools import combinations
from xml.etree import ElementTree

from PIL import Image
from playwright.sync_api import expect

from tests.support.chromium import DESKTOP, PHONE, assert_accessible
from tests.support.views import open_export, open_view
from traces.render.heat import palette

SVG = "{http://www.w3.org/2000/svg}"
SHAPES = {"svg", "title", "style", "g", "rect", "path", "circle", "text", "tspan"}

# Each piece of text as the file draws it: its characters, and the edges of its line.
DRAWN = """() => [...document.querySelectorAll("text[textLength]")].map((text) => {
  const { x, y, width, height } = text.getBBox();
  return { text: text.textContent, left: x, right: x + width, middle: y + height / 2 };
})"""
COLOURS = """() => [...document.querySelectorAll("svg > rect")].slice(1).map((rect) => {
  const { x, y, width, height } = rect.getBBox();
  return { left: x, right: x + width, top: y, bottom: y + height };
})"""


def save(page, subject, kind, **choices):
    open_export(page)
    for name, label in choices.items():
        page.locator(f"#figure-{name}").select_option(label=label)
    with page.expect_download() as download:
        page.get_by_role("button", name=f"{subject} as {kind}").click()
    assert download.value.suggested_filename.endswith(f".{kind.lower()}")
    return download.value.path()


def texts(path):
    picture = ElementTree.parse(path).getroot()
    assert {element.tag.removeprefix(SVG) for element in picture.iter()} <= SHAPES
    return ["".join(text.itertext()).strip() for text in picture.iter(f"{SVG}text")]


def test_each_view_saves_with_its_legend_model_revision_and_seed(page, mary):
    expected = {
        "candidates": ["Probability", "␣them"],
        "layers": ["Probability of the layer's first choice", "becomes the first choice at layer 9."],
        "attention": ["Attention weight", "Previous-token score", "81.1%"],
        "activations": ["L2 norm, in logarithmic steps", "Top dimensions of resid_post"],
        "trajectories": ["15 ␣Mary", "PC1"],
        "parts": ["For “␣John”", "1.98", "+3.337"],
    }
    for view, wanted in expected.items():
        open_view(page, f"{mary['url']}?view={view}&layer=9&head=9&versus=1757")
        found = texts(save(page, "The open view", "SVG"))
        assert set(wanted) <= set(found), view
        assert "WhenJohnandMarywenttotheshops,Johngavethebagto" in "".join(found).replace(" ", ""), view
        assert found[-1].startswith(f"openai-community/gpt2 · revision {mary['model']['revision'][:12]}")
        assert found[-1].endswith("seed 7")

    found = texts(save(page, "The open view", "SVG"))
    assert {"Prompt", "Scored", "Mary", "+3.337"} <= set(found) and "In the prompt" not in found
    page.get_by_role("tab", name="Sampler").click()
    expect(page.get_by_text("Tokens kept")).to_be_visible()
    assert {"Prompt", "Tokens kept", "␣them", "69.9%"} <= set(texts(save(page, "The open view", "SVG")))


def test_a_png_is_light_and_sharp_even_from_a_dark_page(new_page, cat):
    page = new_page(color_scheme="dark")
    open_view(page, cat["url"])
    width = int(ElementTree.parse(save(page, "The text", "SVG")).getroot().get("width"))
    image = Image.open(save(page, "The text", "PNG")).convert("RGB")
    assert image.width == 3 * width
    assert image.getpixel((0, 0)) == (255, 255, 255)
    colours = {"#{:02x}{:02x}{:02x}".format(*colour) for _, colour in image.getcolors(2**20)}
    assert {swatch.fill for swatch in palette()} <= colours


def test_markup_and_control_characters_stay_text_in_a_figure(page, site):
    prompt = "<script>alert(1)</script> &amp; \0\x1b\uffff 😊\nשלום"
    trace = site.make_trace(prompt=prompt, max_new_tokens=1, title="</text><b>\x07", probes=["logit_lens"])
    open_view(page, f"{trace['url']}?view=layers&token=12")
    found = texts(save(page, "The text", "SVG"))
    assert {"</text><b>␇", "😊"} <= set(found)
    assert "<script>alert(1)</script>&amp;␀␛⟨?⟩" in "".join(found)
    assert any(text.startswith("שלום") for text in found)
    assert "␀" in texts(save(page, "The open view", "SVG"))


def test_a_comparison_saves_with_both_traces_named(page, site, mary):
    made = site.post(f"/api/traces/{mary['id']}/rerun/", {"ablate": [{"layer": 9, "head": 9}]}).json()
    site.wait_for(made)
    for view, subject in [
        ("steps", "The text"),
        *((v, "The open view") for v in ("steps", "layers", "activations")),
    ]:
        open_view(page, f"{made['compare_url']}&view={view}")
        *_, a, b = texts(save(page, subject, "SVG"))
        assert a.startswith("A: openai-community/gpt2") and "ablated" not in a
        assert b.startswith("B: openai-community/gpt2") and b.endswith("ablated h9.9@0")


def test_the_offline_file_saves_figures_with_their_fonts(new_page, site, mary, tmp_path):
    file = tmp_path / "trace.html"
    file.write_bytes(site.get(f"{mary['url']}offline.html").content)
    page = new_page(offline=True)
    open_view(page, f"{file.as_uri()}?view=layers")
    assert "data:font/woff2" in save(page, "The open view", "SVG").read_text()
    assert Image.open(save(page, "The open view", "PNG")).width > 2000


def test_a_view_that_shows_nothing_says_that_it_cannot_be_saved(page, mary):
    page.goto(f"{mary['url']}?view=parts&token=0")
    open_export(page)
    page.get_by_role("button", name="The open view as SVG").click()
    expect(page.locator("#figure-error")).to_contain_text("nothing to save")


def test_one_panel_saves_at_a_columns_width_the_same_from_a_phone(new_page, mary):
    sizes = []
    for options in (DESKTOP, PHONE):
        page = new_page(**options)
        open_view(page, f"{mary['url']}?view=attention&layer=9&head=9")
        path = save(page, "The open view", "SVG", panel="All heads", width="One column, 85 mm")
        picture, found = ElementTree.parse(path).getroot(), texts(path)
        assert picture.get("width") == "85mm" and 440 <= int(picture.get("viewBox").split()[2]) < 600
        assert {"Previous-token score", "Prompt"} <= set(found) and "Looks at" not in found
        assert {"H11", "11"} <= set(found), "The last head and the last layer are both there."
        sizes.append(picture.get("viewBox").split()[2])
        assert_accessible(page)
    assert sizes[0] == sizes[1]


def test_a_narrow_figure_of_a_grid_holds_the_selected_token_and_says_what_it_leaves_out(page, site):
    trace = site.make_trace(
        prompt="a b c d e f g h i j k l m", continuation=" n o p q r s t u v w", probes=[]
    )
    open_view(page, trace["url"])
    found = texts(save(page, "The open view", "SVG", width="One column, 85 mm"))
    assert {"step 0", "step 1"} <= set(found)
    assert any(re.match(r"Shown: columns 1 to \d of 10", text) for text in found)


def test_mixed_directions_read_as_on_the_page_and_stay_on_their_colours(page, site, tmp_path):
    text = "The Arabic greeting is مرحبا بكم في العالم. 日本語のテキストです。"
    trace = site.make_trace(continuation=text, probes=[])
    page.goto(trace["url"])
    file = tmp_path / "figure.svg"
    file.write_bytes(save(page, "The text", "SVG", width="Two columns, 175 mm").read_bytes())
    page.goto(file.as_uri())
    drawn, colours = page.evaluate(DRAWN), page.evaluate(COLOURS)
    for one, other in combinations(drawn, 2):
        overlap = min(one["right"], other["right"]) - max(one["left"], other["left"])
        assert abs(one["middle"] - other["middle"]) > 10 or overlap < 2, (one, other)
    across = [piece["text"] for piece in sorted(drawn, key=lambda piece: piece["left"])]
    start = across.index("is")
    assert across[start : start + 6] == ["is", "العالم", "في", "بكم", "مرحبا", "."]
    for piece in drawn[drawn.index(next(one for one in drawn if one["text"] == ".")) :]:
        assert any(
            box["left"] - 2 < piece["left"] and piece["right"] < box["right"] + 2
            for box in colours
            if box["top"] < piece["middle"] < box["bottom"]
        ), piece
