"""Conversations through a chat template: the ids, where each message lies, and what is refused."""

import functools

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.hub.spec import read_spec
from inference.params import parse_params
from inference.plan import plan
from inference.requests import Limits, Request
from tests.inference.hub.test_continuations import tiny_spec
from tests.support.conversations import FOUR_TURNS, PREFILLED, TOOL_RESULT, WEATHER, calling, said

SMOLLM, GRANITE = REAL = ["smollm2-135m-instruct", "granite-4.0-350m"]
REQUESTS = {
    "turns": {"messages": FOUR_TURNS},
    "prefill": {"messages": PREFILLED},
    "prefill ending in a space": {"messages": [*FOUR_TURNS, said("assistant", " It is ")]},
    "empty prefill": {"messages": [*FOUR_TURNS, said("assistant", "")]},
    "tools": {"messages": FOUR_TURNS, "tools": [WEATHER]},
    "tool result": {"messages": TOOL_RESULT, "tools": [WEATHER]},
    "arguments as an object": {"messages": [TOOL_RESULT[0], calling({"city": "Zürich"}), TOOL_RESULT[2]]},
    "developer": {"messages": [said("developer", "Be brief."), said("user", "Hi")]},
}


def looping(body, opening=""):
    """A template that writes `body` for each message `m`."""
    header = "<turn>{{ m.role }}\n"
    reply = "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
    return f"{opening}{{% for m in messages %}}{header}{body}</s>{{% endfor %}}{reply}"


@functools.cache
def spec_of(alias):
    return read_spec(Catalog.load().get(alias))


@functools.cache
def tokenizer_of(spec_folder):
    return transformers.PreTrainedTokenizerFast.from_pretrained(spec_folder)


def assert_same_ids(spec, request):
    is_prefilled = request["messages"][-1]["role"] == "assistant"
    expected = tokenizer_of(spec.files.folder).apply_chat_template(
        request["messages"],
        tools=request.get("tools"),
        continue_final_message=is_prefilled,
        add_generation_prompt=not is_prefilled,
        **request.get("chat_template_kwargs", {}),
    )
    assert spec.encoder.encode_prompt(parse_params(request)) == expected["input_ids"]


def turns_of(spec, **request):
    params = parse_params(request)
    ids = spec.encoder.encode_prompt(params)
    texts = [token.text for token in spec.encoder.vocabulary.tokens(ids)]
    return [(t.role, t.message, "".join(texts[t.start : t.end])) for t in spec.encoder.turns(params, ids)]


def refusal_of(spec, limit=2048, **request):
    with pytest.raises(InvalidInput) as refusal:
        plan(Request(parse_params(request)), spec, Limits(max_tokens=limit))
    return refusal.value


@pytest.mark.parametrize("alias", REAL)
@pytest.mark.parametrize("request_", REQUESTS.values(), ids=REQUESTS)
def test_a_conversation_gets_the_ids_that_transformers_gives(alias, request_):
    assert_same_ids(spec_of(alias), request_)


def test_template_variables_thoughts_and_a_trimmed_prefill_agree_with_transformers(tmp_path):
    body = "{{ m.thinking }}{{ m.name }}{{ m.content | trim }}{{ '?' if enable_thinking else '!' }}"
    spec = tiny_spec(tmp_path, chat_template=looping(body))
    messages = [said("user", "the", name="Ann"), said("assistant", "the cat ", reasoning_content="mat")]
    for thinks in (True, False):
        assert_same_ids(spec, {"messages": messages, "chat_template_kwargs": {"enable_thinking": thinks}})


def test_a_template_for_tools_is_used_only_with_tools(tmp_path):
    named = {
        "default": looping("{{ m.content }}"),
        "tool_use": looping("{{ m.content }}{{ tools | length }}"),
    }
    spec = tiny_spec(tmp_path, chat_template=[{"name": name, "template": one} for name, one in named.items()])
    for tools in ({}, {"tools": [WEATHER]}):
        assert_same_ids(spec, {"messages": FOUR_TURNS, **tools})


def test_text_parts_are_joined_as_granites_own_template_joins_them():
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "two"}]
    assert_same_ids(spec_of(GRANITE), {"messages": [said("user", parts)]})


@pytest.mark.parametrize("alias", REAL)
@given(
    st.lists(
        st.sampled_from(["user", "assistant", " 東京😊", "a\n", "<|im_end|>", "."]), min_size=1, max_size=5
    )
)
def test_each_turn_is_its_messages_own_text(alias, contents):
    roles = ["system", "user", "assistant", "user", "assistant"]
    messages = [said(role, content) for role, content in zip(roles, contents, strict=False)]
    turns = turns_of(spec_of(alias), messages=messages)
    expected = [(one["role"], index, one["content"].strip()) for index, one in enumerate(messages)]
    assert [(role, index, text.strip()) for role, index, text in turns] == expected


def test_a_default_system_message_is_marked_as_built_in():
    assert turns_of(spec_of(SMOLLM), prompt="Hi there ") == [
        ("system", None, "You are a helpful AI assistant named SmolLM, trained by Hugging Face"),
        ("user", 0, "Hi there "),
    ]


def test_tools_and_a_call_are_built_in_text_of_their_roles():
    turns = turns_of(spec_of(GRANITE), messages=TOOL_RESULT, tools=[WEATHER])
    assert any("Today's weather" in text for role, index, text in turns if (role, index) == ("system", None))
    assert [(role, index, text.strip()) for role, index, text in turns if role != "system"] == [
        ("user", 0, "Is it warm in Zürich?"),
        ("assistant", None, '{"name": "weather", "arguments": {"city":"Zürich"}}'),
        ("tool", 2, '{"celsius": 21}'),
    ]


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ("{{ m.content.split('</think>')[-1].lstrip() }}", "the cat"),
        ("{{ '?' if m.content.startswith('the') }}{{ m.content }}", "mat</think> the cat"),
    ],
    ids=["drops thoughts", "looks at the text"],
)
def test_turns_are_found_in_a_template_that_edits_messages(tmp_path, body, reply):
    messages = [said("user", "the"), said("assistant", "mat</think> the cat"), said("user", "cat")]
    turns = turns_of(tiny_spec(tmp_path, chat_template=looping(body)), messages=messages, add_bos=True)
    assert turns == [("user", 0, "the"), ("assistant", 1, reply), ("user", 2, "cat")]


def test_turns_follow_stored_ids_whose_built_in_text_has_since_changed(tmp_path):
    spec = tiny_spec(tmp_path, chat_template=looping("{{ m.content }}", "It is day {{ day }} now.</s>"))
    then, now = (parse_params({"prompt": "the cat", "chat_template_kwargs": {"day": day}}) for day in (9, 10))
    ids = spec.encoder.encode_prompt(then)
    assert spec.encoder.turns(now, ids) == spec.encoder.turns(then, ids) != []
    assert spec.encoder.turns(now.with_prompt("the mat"), ids) == []


def test_a_plain_prompt_has_no_turns():
    assert turns_of(spec_of(SMOLLM), prompt="Hi", use_chat_template=False) == []


@pytest.mark.parametrize(
    ("alias", "request_", "expected"),
    [
        (SMOLLM, REQUESTS["tool result"], ["the tools", "the tool call in messages[1] (assistant)"]),
        (GRANITE, REQUESTS["developer"], ["leaves out messages[0] (developer)"]),
        (GRANITE, REQUESTS["tool result"], []),
        (SMOLLM, REQUESTS["prefill"], []),
        (SMOLLM, {"prompt": "<|im_start|>user\nHi"}, ["already holds <|im_start|>"]),
        (GRANITE, {"messages": [said("user", "<|end_of_role|>")]}, ["messages[0] (user) already holds"]),
        (SMOLLM, {"prompt": "<|im_start|>user\nHi", "use_chat_template": False}, []),
    ],
)
def test_what_the_model_will_not_read_as_meant_gives_a_warning(alias, request_, expected):
    warnings = spec_of(alias).encoder.warnings(parse_params(request_))
    assert len(warnings) == len(expected)
    assert all(words in warning for words, warning in zip(expected, warnings, strict=True))


def test_arguments_in_a_json_string_reach_templates_that_expect_an_object(tmp_path):
    calls = "{% for c in m.tool_calls or [] %}{{ c.function.name }}ARGUMENTS{% endfor %}{{ m.content }}"
    params = parse_params({"messages": TOOL_RESULT})
    listing = "{% for k, v in c.function.arguments | items %} {{ k }}={{ v }}{% endfor %}"
    encoder = tiny_spec(tmp_path, chat_template=looping(calls.replace("ARGUMENTS", listing))).encoder
    tokens = encoder.vocabulary.tokens(encoder.encode_prompt(params))
    assert "weather city=Zürich" in "".join(token.text for token in tokens)
    (tmp_path / "other").mkdir()
    quoting = looping(calls.replace("ARGUMENTS", "{{ c.function.arguments | tojson }}"))
    (warning,) = tiny_spec(tmp_path / "other", chat_template=quoting).encoder.warnings(params)
    assert "arguments in quotes" in warning


def test_roles_that_a_template_rejects_are_refused_with_the_message_and_its_reason(tmp_path):
    rule = (
        "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Alternate!') }}{% endif %}"
    )
    spec = tiny_spec(tmp_path, chat_template=looping(rule + "{{ m.content }}"))
    roles = ["user", "assistant", "user", "user", "assistant", "user"]
    refusal = refusal_of(spec, messages=[said(role, "the") for role in roles])
    assert refusal.fields == {
        "messages": ["The model's chat template refused messages[3] (user): Alternate!"]
    }


def test_a_model_with_no_template_refuses_messages_and_tools():
    refusal = refusal_of(spec_of("gpt2"), messages=FOUR_TURNS)
    assert "this model has no chat template" in refusal.fields["messages"][0].lower()
    assert list(refusal_of(spec_of("gpt2"), prompt="Hi", tools=[WEATHER]).fields) == ["tools"]


def test_a_conversation_past_the_context_names_the_message_that_passes_it():
    messages = [*FOUR_TURNS[:2], said("assistant", "Paris. " * 60), FOUR_TURNS[3]]
    refusal = refusal_of(spec_of(SMOLLM), limit=100, messages=messages)
    assert refusal.code == "prompt_too_long"
    assert "passed in messages[2] (assistant)" in refusal.fields["messages"][0]


def test_a_bias_for_a_token_that_the_model_lacks_is_refused():
    refusal = refusal_of(spec_of("gpt2"), prompt="Hi", logit_bias={"50257": 1})
    assert "between 0 and 50256; found 50257" in refusal.fields["logit_bias"][0]
