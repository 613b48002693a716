"""How the server lays out a conversation, on the page and on a gallery card."""

import json

import pytest
from django.utils.html import strip_tags

from inference.format.readers import read_file
from inference.format.trace import Info, ModelRef, Token, Turn
from tests.support.conversations import FOUR_TURNS, answered
from traces.render.blocks import Block, GivenMessage, GivenPrompt, blocks_of, blocks_within, given_prompt
from traces.render.card_text import card_html, card_runs

TURNS = [Turn("system", 3, 9, None), Turn("user", 12, 15, 0)]


def tokens(*texts):
    return [Token(1, text, "" if "|" in text else text, -9.0, special="|" in text) for text in texts]


def test_markers_and_built_in_text_fold_and_the_answer_has_its_own_block():
    assert [(block.start, block.role, block.is_folded) for block in blocks_of(TURNS, 20)] == [
        (0, None, True),
        (3, "system", True),
        (9, None, True),
        (12, "user", False),
        (15, None, True),
        (20, "assistant", False),
    ]


def test_an_answer_that_the_user_began_goes_on_in_its_block():
    assert blocks_of([*TURNS, Turn("assistant", 18, 20, 1)], 20)[-1] == Block(18, "assistant", False)


def test_ranges_that_do_not_fit_the_prompt_are_left_out():
    assert blocks_of([*TURNS, Turn("user", 2, 5, 1), Turn("user", 18, 99, 2)], 20) == blocks_of(TURNS, 20)
    assert blocks_of([], 20) == []


def test_a_window_keeps_the_block_that_it_starts_in():
    assert [block.start for block in blocks_within(blocks_of(TURNS, 20), 10, 14)] == [9, 12]


def test_a_card_shows_the_last_message_without_its_template():
    prompt = tokens(
        " by us", "<|end|>", "\n", "<|start|>", "user", "\n", "Is 1", " <", " 2?", "<|end|>", "\n"
    )
    card = card_html(prompt + tokens("<|start|>", "ass", "istant", "\n"), tokens("Yes"), True, "Sums")
    assert strip_tags(card) == "Is 1 &lt; 2?Yes"
    assert card.count("heat-") == 1


def test_a_links_picture_has_the_cards_text_and_colours_only_the_answer():
    prompt = tokens("<|start|>", "user", "\n", "Is it", "?", "<|end|>", "<|start|>", "assistant", "\n")
    shown = card_runs(prompt, tokens("Yes"), False, "Sums")
    assert "".join(run.text for run in shown) == " Is it?\nYes"
    for runs in (shown, card_runs(tokens("A", " cat"), tokens("Yes"), True, "")):
        assert [run.text for run in runs if run.level is not None] == ["Yes"]


def test_a_plain_prompt_runs_on_into_its_steps():
    assert strip_tags(card_html(tokens("<|bos|>", "A", " cat"), tokens(" sat"), False, "")) == "A cat sat"
    assert strip_tags(card_html(tokens(" a", " cat"), tokens(" sat"), True, "")) == "… a cat sat"


def test_a_chats_card_has_none_of_the_templates_tokens():
    prompt = tokens("<|start|>", "user", "\n", "Sums", "<|end|>", "<|start|>", "ass", "istant", "\n")
    assert strip_tags(card_html(prompt, tokens("Yes", "<|end|>"), False, "Sums")) == "Yes"
    assert strip_tags(card_html(prompt + tokens("So"), tokens(" yes", "<|end|>"), False, "")) == "So yes"


def read_log(log):
    return read_file(json.dumps(log).encode()).traces[0].trace


def test_a_chat_with_no_prompt_tokens_is_given_as_its_messages_and_a_completion_as_its_prompt():
    chat = given_prompt(read_log(answered({"messages": FOUR_TURNS[:2]}, "Paris")).info)
    assert [(one.role, one.text) for one in chat.messages] == [tuple(one.values()) for one in FOUR_TURNS[:2]]
    assert chat.reply == "assistant"
    plain = given_prompt(Info(ModelRef(), source="llama.cpp", prompt="Once"))
    assert plain == GivenPrompt([GivenMessage("prompt", "Once")], "output")


@pytest.mark.parametrize(("listed", "steps"), [(["It", " is", " so"], 3), ([], 0)])
def test_steps_count_as_reasoning_only_if_the_server_listed_its_tokens(listed, steps):
    log = answered({"messages": FOUR_TURNS}, "It", " is", " Rome")
    (choice,) = log["response"]["choices"]
    choice["message"]["reasoning_content"] = "It is so"
    choice["logprobs"]["reasoning_content"] = [{"token": token, "logprob": -1} for token in listed]
    assert read_log(log).info.reasoning_steps == steps
