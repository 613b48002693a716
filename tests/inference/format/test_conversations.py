"""An import keeps the whole request that came with it."""

import json

import msgspec
import pytest

from inference.format.readers import read_file
from tests.support.conversations import FOUR_TURNS, PREFILLED, TOOL_RESULT, WEATHER, answered, said

CALL = {"name": "weather", "args": {"city": "Zürich"}}


def imported(request, *tokens, **more):
    (saved,) = read_file(json.dumps(answered(request, *tokens, **more)).encode()).traces
    return saved.trace


def reported(request):
    return json.loads(msgspec.json.encode(imported(request, "Rome").info.reported))


def test_every_message_tool_and_setting_is_kept():
    kept = {
        "messages": TOOL_RESULT,
        "tools": [WEATHER],
        "chat_template_kwargs": {"enable_thinking": False},
        "temperature": 0.5,
        "min_p": 0.1,
        "repetition_penalty": 1.1,
        "presence_penalty": -0.5,
        "frequency_penalty": 0.25,
        "logit_bias": {"7": -100},
    }
    assert reported(kept | {"stop": "\n", "top_k": 5}) == kept | {"stop": ["\n"], "sample_top_k": 5}
    info = imported(kept, "Yes").info
    assert (info.prompt, info.warnings) == (TOOL_RESULT[0]["content"], [])


def test_a_single_question_stays_a_prompt_and_a_system_prompt():
    assert reported({"messages": FOUR_TURNS[:2]}) == {"system_prompt": FOUR_TURNS[0]["content"]}


@pytest.mark.parametrize(
    "request_",
    [
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [
                {"parts": [{"text": "Warm?"}]},
                {"role": "model", "parts": [{"functionCall": CALL}]},
                {"role": "user", "parts": [{"functionResponse": {"response": {"celsius": 21}}}]},
            ],
            "tools": [{"functionDeclarations": [WEATHER["function"]]}],
        },
        {
            "instructions": "Be brief.",
            "input": [
                said("user", [{"type": "input_text", "text": "Warm?"}]),
                {"type": "function_call", "name": "weather", "arguments": CALL["args"]},
                {"type": "function_call_output", "output": '{"celsius": 21}'},
            ],
            "tools": [{"type": "function", **WEATHER["function"]}],
        },
        {
            "messages": [
                {"type": "system", "content": "Be brief."},
                {"type": "human", "content": "Warm?"},
                {"type": "ai", "content": "", "tool_calls": [CALL]},
                {"type": "tool", "content": '{"celsius": 21}'},
            ],
            "tools": [WEATHER],
        },
    ],
    ids=["Gemini", "OpenAI Responses", "LangChain"],
)
def test_other_apis_conversations_come_out_in_openais_shape(request_):
    call = {"type": "function", "function": {"name": "weather", "arguments": CALL["args"]}}
    found = reported(request_)
    assert found["tools"] == [WEATHER]
    assert found["messages"] == [
        said("system", "Be brief."),
        said("user", "Warm?"),
        said("assistant", "", tool_calls=[call]),
        said("tool", '{"celsius": 21}'),
    ]


def test_what_cannot_be_kept_is_named_and_a_servers_own_tool_is_not_stored():
    picture = said("user", [{"type": "text", "text": "And this?"}, {"type": "image_url", "image_url": "x"}])
    tools = [WEATHER, {"type": "mcp", "name": "docs", "authorization": "sk-secret"}]
    info = imported(
        {"messages": [*FOUR_TURNS[:3], picture], "tools": tools, "logit_bias": {"a": 1}}, "A"
    ).info
    assert info.reported.messages[-1].content == "And this?"
    assert b"sk-secret" not in msgspec.json.encode(info)
    causes = ["pictures", "not functions", "logit_bias could not be kept"]
    assert all(cause in warning for cause, warning in zip(causes, info.warnings, strict=True))


def test_a_prefill_that_the_server_repeats_is_not_taken_for_the_reply():
    info = imported({"messages": PREFILLED}, " Rome", content="The capital is Rome").info
    assert (info.text, info.reported.messages[-1].content, info.warnings) == (" Rome", "The capital is", [])


def test_a_reply_that_a_log_lists_among_the_messages_is_not_taken_for_a_prefill():
    assert reported({"messages": [*FOUR_TURNS, said("assistant", "Rome")]})["messages"] == FOUR_TURNS


def test_anthropics_blocks_come_out_in_openais_shape():
    use = {"type": "tool_use", "id": "c", "name": "weather", "input": CALL["args"]}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "21"}]}
    messages = [said("user", "Warm?"), said("assistant", [{"type": "thinking", "thinking": "Hm."}, use])]
    tool = {"name": "weather", "input_schema": {"type": "object"}}
    found = reported({"messages": [*messages, said("user", [result])], "tools": [tool]})
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": CALL["args"]}}
    assert found["messages"][1:] == [
        said("assistant", "", tool_calls=[call], reasoning_content="Hm."),
        said("tool", "21", tool_call_id="c"),
    ]
    assert found["tools"][0]["function"] == {"name": "weather", "parameters": {"type": "object"}}


def test_a_request_with_no_users_message_is_kept():
    found = reported({"messages": FOUR_TURNS[:1], "temperature": 0.2})
    assert (found["messages"], found["temperature"]) == (FOUR_TURNS[:1], 0.2)
    assert reported({"prompt": [464, 3290], "temperature": 0.2}) == {"temperature": 0.2}


def test_an_odd_message_or_setting_is_named_and_the_rest_is_kept():
    messages = [*FOUR_TURNS[:2], said("critic", "No."), *FOUR_TURNS[2:]]
    info = imported({"messages": messages, "top_p": 7, "temperature": "0.5", "top_k": -1}, "Rome").info
    assert [one.content for one in info.reported.messages] == [one["content"] for one in FOUR_TURNS]
    assert (info.reported.temperature, info.reported.top_p, info.reported.sample_top_k) == (0.5, None, None)
    causes = ["messages[2].role", "top_p could not be kept"]
    assert all(cause in warning for cause, warning in zip(causes, info.warnings, strict=True))


def test_a_closed_last_reply_is_not_taken_for_a_prefill():
    found = reported({"messages": PREFILLED, "add_generation_prompt": True})
    assert found["messages"] == [*PREFILLED, said("assistant", "")]


def test_ollamas_raw_and_think_are_kept():
    found = reported({"prompt": "Hi", "raw": True, "think": False})
    assert found == {"use_chat_template": False, "chat_template_kwargs": {"enable_thinking": False}}


def test_of_several_requests_none_is_taken_and_a_warning_says_so():
    log = answered({"prompt": "One"}, "A") | {"retry": {"prompt": "Two"}}
    info = read_file(json.dumps(log).encode()).traces[0].trace.info
    assert info.prompt is None and "several requests" in info.warnings[0]


@pytest.mark.parametrize("given", [["Paris", "Rome"], [464, 3290], {"city": "Paris"}])
def test_a_wrappers_own_input_is_not_taken_for_a_conversation(given):
    info = imported({"input": given}, "A").info
    assert (info.prompt, info.reported, info.warnings) == (None, None, [])
