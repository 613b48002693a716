"""How a reply is set: its conversation, its reasoning, its code and its surprises. The traces are imports."""

import json
import math

import pytest
from playwright.sync_api import expect

from tests.browser.test_figures import save, texts
from tests.support.chromium import PHONE, assert_accessible
from tests.support.conversations import FOUR_TURNS, answered, said
from tests.support.views import offered_views, open_view

SELECTED = "#text [aria-current]"
THOUGHT = ["<think>", "\n", "Italy", " has", " Rome", ".", "\n", "</think>", "\n\n"]
FACE = "(token) => getComputedStyle(token).fontFamily"


def imported(site, log):
    return site.post("/api/imports/", files={"file": json.dumps(log).encode()}).json()["traces"][0]


def with_chances(chances):
    log = answered({"messages": FOUR_TURNS}, *(f" w{place}" for place in range(len(chances))))
    for entry, chance in zip(log["response"]["choices"][0]["logprobs"]["content"], chances, strict=True):
        entry["logprob"] = math.log(chance)
    return log


@pytest.mark.parametrize("has_script", [True, False])
def test_an_imported_chat_shows_its_conversation_as_role_blocks(new_page, site, has_script):
    page = new_page(java_script_enabled=has_script)
    page.goto(imported(site, answered({"messages": FOUR_TURNS}, "Rome", "."))["url"])
    expect(page.locator(SELECTED)).to_have_count(int(has_script))
    expect(page.locator(".turn-role")).to_have_text(["System", "User", "Assistant", "User", "Assistant"])
    expect(page.locator(".turn-text")).to_have_text([*(one["content"] for one in FOUR_TURNS), "Rome."])


def test_a_link_to_a_view_that_an_import_lacks_offers_to_look_inside_with_a_chat_model(page, site):
    response = answered({}, "Rome", ".")["response"]
    page.goto(f"{imported(site, response)['url']}?view=attention")
    expect(offered_views(page)).to_have_text(["Candidates", "Look inside"])
    expect(page.get_by_label("Local model")).to_have_value("smollm2-135m-instruct")
    assert_accessible(page)
    page.get_by_label("Local model").select_option("gpt2")
    page.get_by_role("button", name="Look inside").click()
    expect(page.locator("#outcome")).to_contain_text("This scores the text of")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Attention")


def test_on_a_phone_the_reply_to_a_long_conversation_is_in_view(new_page, site):
    messages = [*FOUR_TURNS[1:3] * 12, said("user", "And of Italy? " * 12)]
    page = new_page(**PHONE)
    page.goto(imported(site, answered({"messages": messages}, "Rome", "."))["url"])
    expect(page.locator(SELECTED)).to_be_in_viewport(ratio=1)
    token, sheet = page.locator(SELECTED).bounding_box(), page.locator("#inspector").bounding_box()
    assert token["y"] + token["height"] <= sheet["y"]
    assert_accessible(page)


def test_reasoning_is_folded_until_it_is_asked_for_or_holds_the_selection(page, site):
    url = imported(site, answered({"messages": FOUR_TURNS}, *THOUGHT, "Rome", "."))["url"]
    thought = page.locator("#text [data-token='2']")
    page.goto(url)
    expect(page.locator(SELECTED)).to_have_attribute("data-token", str(len(THOUGHT)))
    expect(thought).to_be_hidden()
    assert "Italy" not in texts(save(page, "The text", "SVG"))
    page.keyboard.press("Escape")
    page.get_by_role("button", name=f"Show {len(THOUGHT)} tokens").click()
    expect(thought).to_be_visible()
    assert "show_reasoning=true" in page.url
    assert_accessible(page)

    page.goto(f"{url}?token=2")
    expect(thought).to_be_visible()
    page.get_by_role("button", name="Hide").click()
    expect(thought).to_be_hidden()


def test_reasoning_that_a_server_gave_apart_is_folded_too(page, site):
    log = answered({"messages": FOUR_TURNS}, "Rome", ".")
    (choice,) = log["response"]["choices"]
    choice["message"]["reasoning_content"] = "Italy has one"
    choice["logprobs"]["reasoning_content"] = [{"token": t, "logprob": -1} for t in ("Italy", " has", " one")]
    page.goto(imported(site, log)["url"])
    expect(page.locator(SELECTED)).to_have_text("Rome")
    expect(page.get_by_role("button", name="Show 3 tokens")).to_be_visible()


def test_json_and_code_are_set_in_a_fixed_width_face_and_prose_is_not(page, site):
    kinds = [("Here", 0), (' {"', 1), ("a", 1), ('":', 1), (' "}"', 1), ("}", 1), (" or", 0), ("\n", 0)]
    kinds += [("```", 1), ("\nx", 1), ("\n```", 1), (" done", 0)]
    page.goto(imported(site, answered({"messages": FOUR_TURNS}, *(text for text, _ in kinds)))["url"])
    expect(page.locator(SELECTED)).to_be_visible()
    faces = [token.evaluate(FACE) for token in page.locator("#text .token").all()]
    assert ["Mono" in face for face in faces] == [bool(is_code) for _, is_code in kinds]


@pytest.mark.parametrize(
    ("chances", "stops"),
    [
        ([0.9, 0.95, 0.4, 0.02, 0.99, 0.01], [3, 5, 3]),
        ([0.9, 0.95, 0.4, 0.99, 0.2], [2, 4, 2]),
        ([0.9, 0.95], []),
    ],
)
def test_next_surprise_goes_round_the_unlikely_tokens_and_never_to_a_likely_one(page, site, chances, stops):
    page.goto(imported(site, with_chances(chances))["url"])
    for stop in stops or [0]:
        page.get_by_role("button", name="Next surprise").click()
        expect(page.locator(SELECTED)).to_have_attribute("data-token", str(stop))
    assert ("No surprises" in page.inner_text(".verdict")) == (not stops)


def test_a_figure_of_the_text_has_the_colours_on_the_screen_and_keeps_the_template_folded(page, site):
    trace = site.make_trace(model="smollm2-135m-instruct", prompt="Say hi", continuation="Hi", probes=[])
    open_view(page, f"{trace['url']}?view=words&by=message")
    for subject in ("The text", "The open view"):
        found = texts(save(page, subject, "SVG"))
        assert {"Supports it", "Say"} <= set(found) and "<|im_start|>" not in found, subject
