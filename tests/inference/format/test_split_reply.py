import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from inference.format.split_reply import split_reply
from inference.format.trace import Token, ToolCall
from inference.params import Params
from inference.params.grammar import fits

TOOLS = Params(tools=({"type": "function", "function": {"name": "weather"}},))
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
# The same form, as `transformers` declares one.
TEMPLATE = {
    "start_anchor": "assistant\n",
    "fields": {
        "reasoning": {"open": "<think>", "close": "</think>", "content": "text"},
        "calls": {"open": "<tool_call>", "close": "</tool_call>", "content": "json", "repeats": True},
        "content": {"content": "text", "repeats": True, "join": ""},
    },
}


def tokens(*texts):
    return [Token(None, text, text) for text in texts]


@pytest.mark.parametrize(
    "text",
    [CALL, f"Let me look.\n{CALL}\n{CALL}", f"<think>\nCold?\n</think>\n\n{CALL}", "<think>a</think>\nb < c"],
)
def test_a_reply_is_split_as_transformers_splits_it(text):
    from transformers.utils.chat_parsing import parse_response

    expected, reply = parse_response(text, TEMPLATE, prefix=""), split_reply(TOOLS, [], tokens(*text))
    assert (reply.reasoning, reply.content) == (expected.get("reasoning", ""), expected.get("content", ""))
    calls = [{"name": call.name, "arguments": json.loads(call.arguments)} for call in reply.tool_calls]
    assert calls == expected.get("calls", [])


@pytest.mark.parametrize("text", ['<tool_call>{"name": "weather", "argum', "<tool_call>[]</tool_call>"])
def test_a_call_that_cannot_be_read_stays_in_the_text(text):
    reply = split_reply(TOOLS, [], tokens(text))
    assert (reply.content, reply.tool_calls) == (text, ())


def test_arguments_that_were_written_as_a_string_are_not_quoted_twice():
    text = "<tool_call>" + json.dumps({"name": "weather", "arguments": '{"city": "Oslo"}'})
    assert split_reply(TOOLS, [], tokens(text)).tool_calls == (ToolCall("weather", '{"city": "Oslo"}'),)


@pytest.mark.parametrize("prefill", ["\n", "\nLet me see. "])
def test_reasoning_that_the_prompt_opened_is_set_apart(prefill):
    reply = split_reply(Params(), tokens("<think>", prefill), tokens("Hm", "</think>", "\n\n", "Yes", "."))
    assert (reply.reasoning, reply.content, reply.content_steps) == ("Hm", "Yes.", range(3, 5))


def test_a_character_that_spans_tokens_is_sent_whole():
    steps = [Token(1, "\ufffd", "", bytes="f09f"), Token(2, "\ufffd", "🙂", bytes="9982")]
    assert split_reply(Params(), [], steps[:1], is_whole=False).content == ""
    assert split_reply(Params(), [], steps, is_whole=False).content == "🙂"


PIECES = ["<think>", "</think>", "<", "think>", "</", "tool_call>", CALL, " ", "\n", "a", "E", "ND", "b "]


@given(st.lists(st.sampled_from(PIECES), max_size=10), st.booleans(), st.sampled_from(["", "<think>\n"]))
def test_a_stream_never_sends_what_the_whole_reply_lacks(pieces, has_tools, prompt_end):
    params, prompt = Params(tools=TOOLS.tools if has_tools else None, stop=("END",)), tokens(prompt_end)
    replies = [
        split_reply(params, prompt, tokens(*pieces[:n]), is_whole=False) for n in range(len(pieces) + 1)
    ]
    replies.append(split_reply(params, prompt, tokens(*pieces)))
    for earlier, later in pairwise(replies):
        assert later.content.startswith(earlier.content)
        assert later.reasoning.startswith(earlier.reasoning)
        assert list(later.content_steps[: len(earlier.content_steps)]) == list(earlier.content_steps)
    assert "END" not in replies[-1].content + replies[-1].reasoning


@pytest.mark.parametrize(
    "text",
    [
        '{"b": 1, "a": "é"}',
        '{"a":"x","b":2}',
        '{"a": "x"}',
        '{"a": 1, "b": 1}',
        '{"a": "", "b": 1, "c": 1}',
        "[]",
    ],
)
def test_arguments_fit_a_strict_schema_when_jsonschema_says_so(text):
    properties = {"b": {"type": "integer"}, "a": {"type": "string"}}
    schema = {
        "type": "object",
        "properties": properties,
        "required": ["b", "a"],
        "additionalProperties": False,
    }
    assert fits(schema, text) == Draft202012Validator(schema).is_valid(json.loads(text))
