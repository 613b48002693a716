"""Tokens that other tools have drawn wrongly."""

import pytest
from playwright.sync_api import expect

ODD = "😊 東京 नमस्ते <script>alert(1)</script></div> =1+1\ta\0b\r\n"
SPANS = "all => all.map((token) => [token.className, token.innerHTML, token.previousSibling?.nodeName])"


@pytest.fixture(scope="module")
def odd(site):
    return site.make_trace(prompt=ODD, continuation="שלום עולם", add_bos=True, probes=["logit_lens"])


def test_split_characters_markup_and_controls_are_all_drawn_as_text(page, odd):
    page.goto(odd["url"])
    expect(page.locator("#views .grid-text").first).to_be_visible()
    visible = ODD.replace("\0", "␀").replace("\r", "␍")
    assert page.locator("#text .token-text").text_content() == f"<|endoftext|>{visible}שלום עולם"
    assert "\ufffd" not in page.locator("main").inner_text() + page.locator("#views").text_content()
    expect(page.locator("#text .is-special")).to_have_text("<|endoftext|>")


def test_the_page_draws_the_same_text_with_and_without_javascript(page, new_page, odd, cat):
    plain = new_page(java_script_enabled=False)
    for trace in (odd, cat):
        page.goto(trace["url"])
        plain.goto(trace["url"])
        drawn = page.locator("#text .token[data-token]").evaluate_all(SPANS)
        assert drawn and drawn == plain.locator("#text .token").evaluate_all(SPANS)


def test_each_part_of_a_character_can_be_selected_and_gives_its_bytes(page, odd):
    page.goto(odd["url"])
    for part, (token_id, spelled) in enumerate([(47249, "f0 9f 98"), (232, "8a")], 1):
        page.locator("#text .token", has_text="😊").click()
        expect(page.locator(".inspector-token")).to_contain_text(f"id {token_id}")
        expect(page.locator("#inspector")).to_contain_text(
            f"Bytes {spelled}: token {part} of the 2 that spell 😊"
        )


def test_whitespace_is_visible_in_labels(page, odd):
    page.goto(odd["url"])
    for token_id, label in [(197, "⇥"), (198, "↵"), (188, "␀"), (796, "␣=")]:
        index = next(token["step"] for token in odd["prompt_tokens"] if token["token_id"] == token_id)
        page.locator(f"#text [data-token='{index}']").dispatch_event("click")
        expect(page.locator(".inspector-token .chip")).to_have_text(label)


def test_right_to_left_text_reads_from_the_right(page, odd):
    page.goto(odd["url"])
    lefts = [token.bounding_box()["x"] for token in page.locator("#text .is-forced").all()]
    assert len(lefts) > 4 and lefts == sorted(lefts, reverse=True)


def test_a_chat_template_is_shown_with_the_system_text_that_it_adds(page):
    page.goto("/new/")
    page.get_by_label("Prompt", exact=True).fill("Hi")
    page.get_by_label("Model", exact=True).select_option("smollm2-135m-instruct")
    expect(page.locator("#token-preview .chips")).to_contain_text("<|im_start|>system↵You␣are")
