"""Ollama from 0.30 on, which only a stand-in can show here."""

import pytest

from tests.support.ollama_stand_in import OllamaStandIn, tokens_of
from tests.support.stand_in import LOGPROB
from tests.support.visitor import refusal, route


@pytest.fixture
def ollama(use_models):
    with OllamaStandIn() as server:
        use_models(f'[models.new]\nurl = "{server.url}"\nserver = "ollama"')
        yield server


@pytest.fixture
def answer(ollama, visitor, finish):
    def ask(reply, **fields):
        ollama.reply = reply
        return finish(visitor.queue("/api/traces/", {"model": "new", "prompt": "Hi", **fields}))

    return ask


def test_the_model_reads_one_start_token_and_is_not_loaded_again(ollama, answer):
    trace = answer("Hello")
    assert (trace["text"], trace["warnings"]) == ("Hello", [])
    assert (ollama.read[-1], ollama.loads) == (tokens_of("<s>user:Hi|bot:"), 1)


def test_a_character_of_several_tokens_has_no_number_and_can_be_branched_after(answer, visitor, finish):
    trace = answer("a🦒b")
    assert [(step["token"], step["logprob"]) for step in trace["steps"]] == [
        ("a", LOGPROB),
        ("🦒", None),
        ("b", LOGPROB),
    ]
    assert "1 of the steps are unknown" in trace["warnings"][0]
    assert finish(visitor.queue(route(trace, "branch/"), {"step": 2, "text": "!"}))["text"].startswith("a🦒!")


@pytest.mark.parametrize("reply", ["a<call>b", "é<call>🦒b"])
def test_a_text_that_lacks_a_control_token_is_not_continued(answer, visitor, reply):
    trace = answer(reply)
    assert "left 1 of the tokens" in trace["warnings"][-1]
    error = refusal(visitor.post(route(trace, "branch/"), {"step": 1, "text": "!"}), 409)
    assert error["message"] == trace["cannot_branch"]
    assert "would lose them" in error["message"]


def test_an_answer_stops_before_the_context_would_lose_its_start(ollama, answer):
    ollama.context = len(tokens_of("<s>user:Hi|bot:")) + 4
    trace = answer("Hello there")
    assert (trace["text"], trace["finish_reason"]) == ("Hell", "length")


def test_giving_up_on_equal_tokens_is_named(answer):
    trace = answer("0" * 120, max_new_tokens=120)
    assert (trace["error"]["code"], len(trace["steps"])) == ("server_repeat_limit", 101)
