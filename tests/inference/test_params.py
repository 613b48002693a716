import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.errors import InvalidInput
from inference.params import FIELDS, MAX_SEED, Params, params_as_request, parse_params
from tests.support.conversations import FOUR_TURNS, PREFILLED, TOOL_RESULT, WEATHER, said

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["layer", "head", "mlp"]), inner)
    ),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("max_new_tokens", True, "a whole number between 1 and 4096; found true"),
        ("max_new_tokens", "5", "found '5'"),
        ("max_new_tokens", 1.5, "found 1.5"),
        ("temperature", float("inf"), "between 0 and 5; found inf"),
        ("temperature", float("nan"), "found nan"),
        ("top_p", 0, "above 0 and at most 1; found 0"),
        ("seed", MAX_SEED + 1, f"between 0 and {MAX_SEED}"),
        ("seed", 1e18, "written in full"),
        ("prompt", 5, "must be a string; found 5"),
        ("prompt", "", "must not be empty"),
        ("prompt", "a\ud83d", r"lone surrogate, U\+D83D, at character 1"),
        ("probes", ["lens"], "chosen from logit_lens, attention, activations"),
        ("ablate", [{"layer": 1, "head": 2, "mlp": True}], '"layer", "head"'),
        ("min_k", 65, "at most max_k, 64; found 65"),
        ("messages", FOUR_TURNS, "prompt or messages, not both"),
        ("messages", [], "at least one message"),
        ("messages", [said("user", "a"), said("bot", "b")], r"messages\[1\].role must be one of .*'bot'"),
        ("messages", [said("user", [{"type": "image_url"}])], r"\[0\].content\[0\] is .* type 'image_url'"),
        ("messages", [said("user", None)], r"messages\[0\].content must be a string; found null"),
        ("messages", [said("user", "a", audio={"id": "1"})], r"messages\[0\] has 'audio'"),
        ("messages", TOOL_RESULT[:2], r"messages\[1\] calls a tool"),
        ("messages", [said("user", "a")] * 1001, "at most 1000 entries"),
        ("tools", [{"type": "web_search"}], r"tools\[0\] must be of the form"),
        ("tools", [{"name": "a", "x": json.loads("[" * 40 + "]" * 40)}], "more than 32 levels"),
        ("tools", [{"name": "a", "x": float("nan")}], "made of JSON values"),
        ("chat_template_kwargs", {"eos_token": "x"}, "cannot set 'eos_token'"),
        ("chat_template_kwargs", {"messages": "x"}, "cannot set 'messages'"),
        ("chat_template_kwargs", {"style": ["x"]}, "style must be a string, a number"),
        ("stop", list("abcdefghijklmnopq"), "at most 16 strings; found 17"),
        ("stop", [""], "strings of 1 to 1000 characters"),
        ("logit_bias", {"the": 1}, "keyed by token ids; found 'the'"),
        ("logit_bias", {"7": 101}, r"logit_bias\[7\] must be a number between -100 and 100"),
        ("temprature", 1, "not a known field"),
    ],
)
def test_a_bad_value_is_refused_with_field_limit_and_value(field, value, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        parse_params({"prompt": "a", field: value})
    assert list(refusal.value.fields) == [field]


def test_every_fault_is_reported_at_once():
    with pytest.raises(InvalidInput) as refusal:
        parse_params({"prompt": "a", "top_p": 2, "seed": -1})
    assert set(refusal.value.fields) == {"top_p", "seed"}


def test_a_prompt_is_taken_exactly():
    assert parse_params({"prompt": " a\r\n\0 "}).prompt == " a\r\n\0 "


def test_a_conversation_is_sent_back_as_it_came():
    body = {"messages": TOOL_RESULT, "tools": [WEATHER], "stop": ["\n"], "logit_bias": {"7": -100}}
    echoed = [TOOL_RESULT[0], TOOL_RESULT[1] | {"content": None, "refusal": None}, TOOL_RESULT[2]]
    sent_back = params_as_request(parse_params(body | {"messages": echoed}))
    assert {name: sent_back[name] for name in body} == body


def test_the_last_user_message_stands_for_the_prompt():
    changed = parse_params({"messages": PREFILLED}).with_prompt("And of Spain?")
    assert changed.last_prompt == "And of Spain?"
    assert params_as_request(changed)["messages"] == [
        *PREFILLED[:3],
        said("user", "And of Spain?"),
        PREFILLED[4],
    ]
    plain = parse_params({"prompt": "a", "system_prompt": "Answer in one word."})
    assert plain.with_prompt(FOUR_TURNS[1]["content"]).conversation == changed.conversation[:2]


def test_a_low_max_k_takes_the_default_min_k_down_with_it():
    assert parse_params({"prompt": "a", "max_k": 3}).min_k == 3


@given(field=st.sampled_from(list(FIELDS)), value=JSON)
def test_any_json_is_refused_in_words_or_survives_a_round_trip(field, value):
    try:
        params = parse_params({"prompt": "a", field: value})
    except InvalidInput as refusal:
        assert field in refusal.message.encode().decode()
    else:
        assert parse_params(json.loads(json.dumps(params_as_request(params)))) == params


def test_the_recorded_settings_of_a_long_scored_text_can_be_sent_again():
    assert parse_params(params_as_request(Params(continuation="a", max_new_tokens=5000))).continuation == "a"
