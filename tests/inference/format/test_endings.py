"""An answer that a tool call, a filter or a failure ended does not pass for a complete one."""

import pytest

from tests.support.made_up import as_lines, entry, read_one

ARGUMENTS = '{"port":"Brest"}'
CALL = {"function": {"name": "tide", "arguments": ARGUMENTS}}
TOKENS = [entry("Wait")]


def choice(finish, **message):
    return {
        "choices": [{"message": {"content": "Wait", **message}, "logprobs": TOKENS, "finish_reason": finish}]
    }


def gemini(finish, *parts):
    scores = {"chosenCandidates": [{"token": "Wait", "logProbability": -0.5}]}
    content = {"parts": [{"text": "Wait"}, *parts]}
    return {"candidates": [{"content": content, "finishReason": finish, "logprobsResult": scores}]}


def responses(*items, **more):
    return {
        "output": [{"type": "message", "content": [{"text": "Wait", "logprobs": TOKENS}]}, *items],
        **more,
    }


@pytest.mark.parametrize(
    ("response", "reason", "warning"),
    [
        (choice("content_filter"), "content_filter", "content filter"),
        (choice("abort"), "abort", "aborted"),
        (choice("error"), "error", "with an error"),
        (gemini("SAFETY"), "content_filter", "content filter"),
        (responses(status="failed"), "error", "with an error"),
        (responses(incomplete_details={"reason": "content_filter"}), "content_filter", "content filter"),
    ],
)
def test_an_answer_that_was_cut_short_says_why(response, reason, warning):
    info = read_one(response).info
    assert (info.finish_reason, [warning in text for text in info.warnings]) == (reason, [True])


@pytest.mark.parametrize(
    "response",
    [
        choice("tool_calls", tool_calls=[CALL]),
        choice("function_call", function_call=CALL["function"]),
        gemini("STOP", {"functionCall": {"name": "tide", "args": {"port": "Brest"}}}),
        responses({"type": "function_call", **CALL["function"]}, status="completed"),
        {
            "message": {
                "content": "Wait",
                "tool_calls": [{"function": {"name": "tide", "arguments": {"port": "Brest"}}}],
            },
            "done": True,
            "done_reason": "stop",
            "logprobs": TOKENS,
        },
        {
            "message": {"content": [{"text": "Wait"}], "tool_calls": [CALL]},
            "finish_reason": "TOOL_CALL",
            "logprobs": [{"text": "Wait", "logprobs": [-0.5]}],
        },
    ],
    ids=["OpenAI", "legacy", "Gemini", "Responses", "Ollama", "Cohere"],
)
def test_a_tool_call_is_kept_with_the_answer_that_it_ended(response):
    info = read_one(response).info
    assert [(call.name, call.arguments) for call in info.tool_calls] == [("tide", ARGUMENTS)]
    assert info.finish_reason == "tool_calls" and "tool call" in info.warnings[0]


def test_the_pieces_of_streamed_tool_calls_are_joined():
    pieces = [(0, "tide", '{"port"'), (1, "moon", "{"), (0, None, ':"Brest"}'), (1, None, "}")]
    calls = [{"index": index, "function": {"name": name, "arguments": text}} for index, name, text in pieces]
    choices = [{"delta": {"content": "Wait"}, "logprobs": TOKENS}]
    choices += [{"delta": {"tool_calls": [call]}} for call in calls]
    choices += [{"delta": {}, "finish_reason": "tool_calls"}]
    info = read_one(as_lines(*({"choices": [one]} for one in choices), prefix="data: ")).info
    assert [(call.name, call.arguments) for call in info.tool_calls] == [("tide", ARGUMENTS), ("moon", "{}")]


def test_a_tool_call_with_no_logprobs_is_kept():
    response = {"choices": [{"message": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]}
    trace = read_one(response)
    assert [(call.name, call.arguments) for call in trace.info.tool_calls] == [("tide", ARGUMENTS)]
    assert {step.logprob for step in trace.steps} == {None}
