"""A conversation, from the form to its next turn."""

import json

from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.conversations import FOUR_TURNS, TOOL_RESULT

CHAT = "smollm2-135m-instruct"


def texts(page):
    return page.locator(".message textarea").evaluate_all("boxes => boxes.map((box) => box.value)")


def test_a_chat_typed_by_keyboard_survives_a_refusal_and_back(page, errors):
    page.goto("/new/")
    page.get_by_label("Prompt", exact=True).fill("The capital of France?")
    page.get_by_role("radio", name="Continue a text").focus()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_label("Model", exact=True)).to_have_value(CHAT)
    for text in ("Paris.", "And of <i>Italy</i>?"):
        page.get_by_role("button", name="Add a message").press("Enter")
        page.keyboard.type(text)
    typed = ["The capital of France?", "Paris.", "And of <i>Italy</i>?"]
    expect(page.locator("#token-preview")).to_contain_text("Italy")

    page.goto("/import/")
    page.go_back()
    expect(page.get_by_label("Text of message 3")).to_have_value(typed[2])
    page.get_by_label("Model", exact=True).select_option("gpt2")
    page.get_by_label("Text of message 3").press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("no chat template")
    expect(page.get_by_label("Role of message 2")).to_have_value("assistant")
    assert texts(page) == typed
    page.get_by_role("button", name="Remove message 2").click()
    assert texts(page) == [typed[0], typed[2]]
    errors[:] = [error for error in errors if "400" not in error]


def test_a_tool_call_and_its_result_keep_their_fields_through_an_edit(page):
    page.goto("/new/")
    page.get_by_role("radio", name="Chat").check()
    page.get_by_role("button", name="Edit as JSON").click()
    page.get_by_label("Messages, as JSON").fill(json.dumps(TOOL_RESULT))
    page.get_by_role("button", name="Edit as messages").click()
    page.get_by_label("Text of message 3").fill("Warm")
    edited = json.loads(page.get_by_label("Messages, as JSON").input_value())
    assert edited == [*TOOL_RESULT[:2], TOOL_RESULT[2] | {"content": "Warm"}]


def test_a_request_pasted_on_a_phone_runs_and_takes_a_next_message(new_page):
    page = new_page(**PHONE)
    body = {"model": CHAT, "messages": FOUR_TURNS, "max_tokens": 2, "min_p": 0.5, "probes": [], "best_of": 2}
    page.goto("/new/")
    page.get_by_role("radio", name="Paste a request").check()
    page.get_by_label("An OpenAI-style JSON body").fill(json.dumps(body))
    page.get_by_role("button", name="Fill the form").click()
    expect(page.locator("#pasted-report")).to_contain_text("best_of")
    expect(page.get_by_label("Text of message 4")).to_have_value("And of Italy?")
    assert_accessible(page)
    page.get_by_label("Text of message 1").fill("Be brief.")
    page.get_by_role("button", name="Run", exact=True).click()
    page.wait_for_selector(".viewer")
    page.go_back()
    expect(page.get_by_label("Text of message 1")).to_have_value("Be brief.")
    expect(page.get_by_label("Min-p")).to_have_value("0.5")
    expect(page.get_by_label("Model", exact=True)).to_have_value(CHAT)
    page.go_forward()

    page.get_by_role("button", name="Continue").click(timeout=120_000)
    expect(page.locator(".candidates")).to_contain_text("cut: min-p")
    page.get_by_label("Your next message").fill("And of Spain?")
    page.get_by_role("button", name="Send").dblclick()
    expect(page.get_by_role("heading", level=1)).to_have_text("And of Spain?")
    expect(page.locator("#heading .facts")).to_contain_text("6 messages")
