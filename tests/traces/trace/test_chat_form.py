"""The form's Chat mode, and Paste a request."""

import json
import shlex

import pytest
from django.utils.html import escape

from inference.params import params_as_request
from tests.support.conversations import FOUR_TURNS, PREFILLED, TOOL_RESULT, WEATHER, answered, said
from traces import storage
from traces.models import TraceRow

CHAT = "smollm2-135m-instruct"


def request_of(row, names):
    asked = params_as_request(storage.load_request(row).params)
    return {name: asked[name] for name in names}


def as_sent(form):
    """What a browser posts for this form, untouched."""
    values = {field.name: field.value() for field in form}
    return {name: value for name, value in values.items() if value not in (None, ())}


@pytest.fixture
def paste(visitor):
    return lambda text, **fields: visitor.post("/new/", {"mode": "paste", "pasted": text, **fields})


def test_only_the_chosen_modes_fields_are_sent(run_form):
    both = {"prompt": "Hi", "system_prompt": "Be brief.", "messages": json.dumps(FOUR_TURNS), "model": CHAT}
    chat, text = run_form(mode="chat", **both), run_form(mode="text", **both | {"messages": "[{"})
    assert request_of(chat, ["prompt", "messages"]) == {"prompt": None, "messages": FOUR_TURNS}
    assert request_of(text, ["prompt", "messages"]) == {"prompt": "Hi", "messages": None}


def test_a_refused_chat_comes_back_as_it_was_typed(visitor):
    typed = json.dumps([said("user", "<b>Hi</b>"), said("robot", "Beep")])
    response = visitor.post("/new/", {"mode": "chat", "messages": typed, "model": CHAT, "prompt": "Kept"})
    assert response.status_code == 400
    assert "Message 2’s role must" in response.context["form"].errors["messages"][0]
    assert escape(typed) in response.text and "Kept" in response.text


def test_a_pasted_request_fills_the_form_and_runs_as_it_was_sent(paste, run_form):
    same = {"messages": TOOL_RESULT, "tools": [WEATHER], "min_p": 0.1, "logit_bias": {"7": -100}, "seed": 3}
    same["stop"] = ["\n\n", " \\n\r", "User:"]
    body = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_tokens": 20, "stream": True, **same}
    body["extra_body"] = {"top_k": 40, "chat_template_kwargs": {"enable_thinking": False}}
    command = f"curl https://example.com/v1/chat/completions \\\n  -d {shlex.quote(json.dumps(body))}"
    response = paste(command, title="Mine", prompt="Old", presence_penalty="1", max_k="16")
    assert (response.context["pasted"].unused, TraceRow.objects.count()) == ([], 0)
    row = run_form(**as_sent(response.context["form"]))
    ours = {"model": CHAT, "max_new_tokens": 20, "sample_top_k": 40, "temperature": 1, "presence_penalty": 0}
    expected = same | ours | {"chat_template_kwargs": {"enable_thinking": False}, "max_k": 16}
    assert (request_of(row, expected), row.title) == (expected, "Mine")


def test_what_a_pasted_request_cannot_give_is_listed(paste):
    picture = said("user", [{"type": "text", "text": "This?"}, {"type": "image_url"}])
    body = {"model": "gpt-4o", "messages": [picture, said("robot", "")], "response_format": {}, "top_p": 7}
    response = paste("\ufeff" + json.dumps(body | {"max_tokens": 16384}), model="gpt2")
    causes = ["'gpt-4o'", "'image_url'", "messages[1].role", "top_p", "response_format", "16384"]
    assert all(cause in note for cause, note in zip(causes, response.context["pasted"].unused, strict=True))
    sent = as_sent(response.context["form"])
    assert json.loads(sent["messages"]) == [said("user", "This?")]
    assert (sent["mode"], sent["model"], sent["max_new_tokens"]) == ("chat", CHAT, 4096)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"messages": [\n{role: 1}]}', "Line 2, column 2"),
        ('{"choices": []}', 'neither "messages" nor "prompt"'),
        ("curl -d '{", "a quote is left open"),
        ("[" * 100_000, "nested more than 64"),
        ("", "Paste the JSON body"),
    ],
    ids=["syntax", "response", "curl", "deep", "empty"],
)
def test_a_paste_that_is_no_request_is_refused_and_kept(paste, text, cause):
    response = paste(text, prompt="Kept")
    assert cause in response.context["form"].errors["pasted"][0]
    assert escape(text) in response.text and "Kept" in response.text


def test_run_again_opens_a_conversation_in_chat_mode_and_sends_it_unchanged(visitor, run_form):
    messages = [*PREFILLED[:4], said("assistant", "a\r\0 ")]
    first = run_form(mode="chat", messages=json.dumps(messages), model=CHAT, stop="\\n\r\n.")
    path = f"/new/?from={first.pk}"
    again = run_form(path, **as_sent(visitor.get(path).context["form"]))
    assert request_of(again, ["messages", "stop"]) == {"messages": messages, "stop": ["\n", "."]}


def test_an_imported_conversations_page_shows_it_and_offers_a_chat_model(visitor):
    log = answered({"messages": FOUR_TURNS}, "Rome")
    page = visitor.post("/import/", {"text": json.dumps(log)}, follow=True).text
    assert 'Assistant</div><div class="turn-text">Paris.<' in page
    assert f"<option selected>{CHAT}<" in page.partition('id="look-inside-form"')[2].partition("</form>")[0]


def test_ollamas_prompt_is_given_to_a_chat_model_with_its_template(paste, run_form):
    response = paste('{"model": "llama3.2", "prompt": "Hi", "options": {"num_predict": 2}}', model="gpt2")
    row = run_form(**as_sent(response.context["form"]))
    assert request_of(row, ["model", "use_chat_template"]) == {"model": CHAT, "use_chat_template": True}


def test_an_import_with_only_a_system_message_and_no_valid_number_has_a_page(visitor):
    log = answered({"messages": FOUR_TURNS[:1]}, "Rome")
    log["response"]["choices"][0]["logprobs"]["content"][0]["top_logprobs"] = [
        {"token": "Rome", "logprob": -9}
    ]
    page = visitor.post("/import/", {"text": json.dumps(log)}, follow=True).text
    assert FOUR_TURNS[0]["content"] in page and "contradict" in page
