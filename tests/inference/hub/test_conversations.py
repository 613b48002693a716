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


def with_objects_for_arguments(messages):
    """As `transformers` documents them, and as vLLM passes them on."""
    return [calling({"city": "Zürich"}) if message == TOOL_RESULT[1] else message for message in messages]


def assert_same_ids(spec, request):
    is_prefilled = request["messages"][-1]["role"] == "assistant"
    expected = tokenizer_of(spec.files.folder).apply_chat_template(
        with_objects_for_arguments(request["messages"]),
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


@pytest.mark.parametrize("is_in_files", [False, True], ids=["in the config", "in files"])
def test_a_template_for_tools_is_used_only_with_tools(tmp_path, is_in_files):
    named = {
        "default": looping("{{ m.content }}"),
        "tool_use": looping("{{ m.content }}{{ tools | length }}"),
    }
    listed = [{"name": name, "template": one} for name, one in named.items()]
    if is_in_files:
        (tmp_path / "additional_chat_templates").mkdir()
        (tmp_path / "additional_chat_templates/tool_use.jinja").write_text(named["tool_use"])
        (tmp_path / "chat_template.jinja").write_text(named["default"])
    spec = tiny_spec(tmp_path, chat_template="An older template" if is_in_files else listed)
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
        ("assistant", None, '{"name": "weather", "arguments": {"city": "Zürich"}}'),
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


def test_a_prefill_may_open_the_reasoning_that_the_template_also_writes(tmp_path):
    template = looping("{{ '<think>' if m.content == 'a' }}{{ m.content }}")
    spec = tiny_spec(tmp_path, lambda tokenizer: tokenizer.add_tokens(["<think>"]), chat_template=template)
    messages = [said("user", "the"), said("assistant", "<think>cat")]
    assert spec.encoder.warnings(parse_params({"messages": messages})) == []


def writing_arguments(folder, arguments):
    calls = "{% for c in m.tool_calls or [] %}{% set a = c.function.arguments %}{{ c.function.name }} "
    return tiny_spec(folder, chat_template=looping(calls + arguments + "{% endfor %}{{ m.content }}"))


def prompt_text(spec, arguments):
    params = parse_params({"messages": [TOOL_RESULT[0], calling(arguments), TOOL_RESULT[2]]})
    tokens = spec.encoder.vocabulary.tokens(spec.encoder.encode_prompt(params))
    return "".join(token.text for token in tokens), spec.encoder.warnings(params)


@pytest.mark.parametrize(
    "arguments",
    [
        "{% if a is mapping %}{% for k in a %}{{ k }}={{ a[k] }}{% endfor %}{% endif %}",
        "{% for k, v in a | items %}{{ k }}={{ v }}{% endfor %}",
        "{{ a | tojson }}",
    ],
    ids=["tests is mapping", "lists them", "writes JSON"],
)
def test_arguments_in_a_json_string_reach_the_template_as_an_object(tmp_path, arguments):
    spec = writing_arguments(tmp_path, arguments)

    assert_same_ids(spec, {"messages": TOOL_RESULT})
    assert spec.encoder.warnings(parse_params({"messages": TOOL_RESULT})) == []


@pytest.mark.parametrize("nothing", ["", " ", "null", "{}"])
def test_a_call_without_arguments_has_an_empty_object(tmp_path, nothing):
    text, warnings = prompt_text(writing_arguments(tmp_path, "{{ a | tojson }}"), nothing)
    assert "weather {}" in text and warnings == []


def test_a_template_that_fails_on_an_object_gets_the_string(tmp_path):
    text, warnings = prompt_text(writing_arguments(tmp_path, "{{ '(' + a + ')' }}"), '{"a":1}')
    assert 'weather ({"a":1})' in text and warnings == []


@pytest.mark.parametrize("broken", ['{"city": "Zü', "[1]", '{"a": "\\ud800"}'])
def test_arguments_that_are_no_json_object_stay_text_with_a_warning(tmp_path, broken):
    text, (warning,) = prompt_text(writing_arguments(tmp_path, "{{ a }}"), broken)
    assert f"weather {broken}" in text
    assert "tool call in messages[1] (assistant) are not a JSON object" in warning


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
