"""A response gives the same trace inside whatever it was saved in, with the request found beside it."""

import base64
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.format.readers import read_file
from inference.format.readers.limits import BadFile
from inference.format.trace import ReportedSettings
from tests.support.made_up import as_lines, chat, entry, read_all, read_one

ENTRIES = [entry("Tea", -0.5, [("Tea", -0.5), ("Milk", -1.5)]), entry("!", -2.0, [(".", -0.3), ("!", -2.0)])]
CHAT = chat(*ENTRIES)
CHUNKS = [
    {
        "id": "c",
        "choices": [{"delta": {"content": e["token"]}, "logprobs": {"content": [e]}, "finish_reason": end}],
    }
    for e, end in zip(ENTRIES, (None, "stop"), strict=True)
]
STREAM = as_lines(*CHUNKS, prefix="data: ").decode() + "data: [DONE]\n"
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a drink."}]
REQUEST = {"model": "m", "messages": MESSAGES, "temperature": 0.5, "logprobs": True}
SECRET = "sk-proj-0123456789abcdefghijklmnop"
HEADERS = {"Authorization": f"Bearer {SECRET}"}
URL = "https://inference.internal.example/v1/chat"


def scored(logprob, rank, token):
    return {"logprob": logprob, "rank": rank, "decoded_token": token}


POSITION = {"9": scored(-4.0, 9, "a"), "3": scored(-0.5, 1, "b"), "5": scored(-2.0, 2, "c")}
AMONG_THE_LIKELIEST = {"5": scored(-2.0, 2, "c"), "3": scored(-0.5, 1, "b")}
LEGACY = {"tokens": ["a", "b"], "token_logprobs": [-2.0, -3.0]}
LEGACY["top_logprobs"] = [{"a": -2.0, "x": -0.5, "y": -2.0}, {"b": -3.0, "x": -0.4, "y": -2.0, "z": -2.0}]
RESPONSES = [
    CHAT,
    CHUNKS,
    CHAT["choices"][0]["logprobs"],
    chat(*ENTRIES, prompt_logprobs=[None, POSITION, AMONG_THE_LIKELIEST]),
    {"choices": [{"text": "ab", "logprobs": LEGACY}]},
    {"output": [{"type": "message", "content": [{"text": "Tea!", "logprobs": ENTRIES}]}], "temperature": 1},
    {"prompt": "Say", "outputs": [{"text": "a", "token_ids": [9], "logprobs": [POSITION]}]},
    {"text": "a", "meta_info": {"output_token_logprobs": [[-0.5, 1, "a"]]}},
    {"content": "Tea!", "stop": True, "prompt": "Say", "completion_probabilities": ENTRIES},
    {"response": "Tea!", "done": True, "logprobs": ENTRIES},
    {"generated_text": "a", "details": {"tokens": [{"id": 1, "text": "a", "logprob": -0.5}]}},
    {
        "candidates": [
            {"finishReason": "STOP", "logprobsResult": {"chosenCandidates": [{"logProbability": -1}]}}
        ]
    },
    {
        "message": {},
        "finish_reason": "COMPLETE",
        "logprobs": [{"text": "a", "token_ids": [1], "logprobs": [-1]}],
    },
]
UNKNOWN_KEYS = st.text("abcxyz_", max_size=6).map("x_{}".format)
# A wrapper may well use a word that some server also uses.
COMMON_KEYS = [
    "response",
    "body",
    "data",
    "output",
    "outputs",
    "choices",
    "details",
    "done",
    "steps",
    "content",
]
UNKNOWN_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(UNKNOWN_KEYS, inner, max_size=2),
    max_leaves=3,
)
UNKNOWN_FIELDS = st.dictionaries(UNKNOWN_KEYS, UNKNOWN_VALUES, max_size=2)


def resaved(value, draw, key=""):
    """With each object's keys in another order, and unknown fields in those that are not maps of tokens."""
    if isinstance(value, list):
        return [resaved(item, draw, key) for item in value]
    if not isinstance(value, dict):
        return value
    is_map = any(name.isdigit() for name in value) or (key == "top_logprobs" and "token" not in value)
    fields = {name: resaved(item, draw, name) for name, item in value.items()}
    return dict(draw(st.permutations([*fields.items(), *({} if is_map else draw(UNKNOWN_FIELDS)).items()])))


def wrapped(value, draw):
    for kind in draw(st.lists(st.sampled_from(["object", "list", "string"]), max_size=4)):
        if kind == "object":
            value = draw(UNKNOWN_FIELDS) | {draw(UNKNOWN_KEYS | st.sampled_from(COMMON_KEYS)): value}
        elif kind == "list":
            value = draw(st.permutations([value, *draw(st.lists(UNKNOWN_VALUES, max_size=2))]))
        else:
            value = {"text": json.dumps(value)}
    return value


@pytest.mark.parametrize("response", RESPONSES)
@settings(max_examples=30, derandomize=True, deadline=None)
@given(data=st.data())
def test_reordered_keys_wrappers_and_unknown_fields_change_nothing(response, data):
    assert read_one(wrapped(resaved(response, data.draw), data.draw)) == read_one(response)


def har(*bodies):
    request = {"url": URL, "headers": [HEADERS], "postData": {"text": json.dumps(REQUEST)}}
    page = {"request": {"url": URL}, "response": {"status": 404, "content": {"text": "<p>Not here</p>"}}}
    calls = [{"request": request, "response": {"headers": [], "content": {"text": body}}} for body in bodies]
    return {"log": {"version": "1.2", "entries": [page, *calls]}}


def langchain(kind, content, **fields):
    return {"lc": 1, "type": "constructor", "kwargs": {"type": kind, "content": content, **fields}}


METADATA = {"logprobs": {"content": ENTRIES}, "model_name": "some-model", "finish_reason": "stop"}
RECORDINGS = {
    "HAR": har(json.dumps(CHAT)),
    "HAR of a stream": har(STREAM),
    "HAR in base64": har(base64.b64encode(json.dumps(CHAT).encode()).decode()),
    "VCR": {
        "version": 1,
        "interactions": [
            {
                "request": {"uri": URL, "headers": HEADERS, "body": json.dumps(REQUEST)},
                "response": {"status": {"code": 200}, "body": {"string": json.dumps(CHAT)}},
            }
        ],
    },
    "LiteLLM": {
        "api_base": URL,
        "key": SECRET,
        "messages": MESSAGES,
        "model_parameters": {"temperature": 0.5},
        "response": CHAT,
        "original_response": json.dumps(CHAT),
        "error_str": None,
    },
    "a pair in a list": [REQUEST, CHAT, {"row": 1}],
    "a pair of lines": as_lines(REQUEST, CHAT),
    "merged into one object": REQUEST | CHAT,
    "a stream's chunks": {"sent": REQUEST, "chunks": CHUNKS},
    "a stream's lines": {"sent": REQUEST, "lines": STREAM.splitlines()},
    "a log with steps of its own": {"schema_version": 1, "steps": [{"request": REQUEST, "reply": CHAT}]},
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_gives_its_response_and_request_and_none_of_its_secrets(name):
    recording = RECORDINGS[name]
    contents = read_file(recording if isinstance(recording, bytes) else as_lines(recording))
    (saved,) = contents.traces

    assert saved.trace.steps == read_one(CHAT).steps
    assert (saved.trace.info.prompt, contents.warnings) == ("Name a drink.", [])
    assert saved.trace.info.reported == ReportedSettings(temperature=0.5, system_prompt="Be brief.")
    kept = msgspec.json.encode(saved).decode()
    assert "sk-" not in kept and "example" not in kept


def test_an_error_is_reported_without_the_key_or_address_that_it_quotes():
    error = {"error": {"message": f"Bad key {SECRET} for {URL} from 10.0.0.7", "headers": HEADERS}}
    failed, _ = read_all(har(json.dumps(error), json.dumps(CHAT)))
    assert failed.info.error == "The server answered with an error, 'Bad key … for … from …'."
    assert SECRET not in msgspec.json.encode(failed).decode()


def test_two_streams_in_one_recording_stay_apart_though_the_first_was_cut_short():
    traces = read_all(har(as_lines(CHUNKS[0], CHUNKS[0], prefix="data: ").decode(), STREAM))
    assert [trace.info.text for trace in traces] == ["TeaTea", "Tea!"]


def test_langchain_keeps_a_response_twice_and_it_is_one_trace():
    generation = {"generation_info": {"logprobs": METADATA["logprobs"]}, "text": "Tea!"}
    generation["message"] = langchain("ai", "Tea!", response_metadata=METADATA)
    trace = read_one({"generations": [[generation]], "llm_output": {}})
    assert (trace.info.text, trace.info.model.repository) == ("Tea!", "some-model")


def test_langchain_chunks_are_joined():
    chunks = [
        {"type": "AIMessageChunk", "content": e["token"], "response_metadata": {"logprobs": {"content": [e]}}}
        for e in ENTRIES
    ]
    end = {"type": "AIMessageChunk", "content": "", "response_metadata": {"finish_reason": "stop"}}
    assert read_one([*chunks, end]).steps == read_one(CHAT).steps


def test_each_answer_of_a_saved_conversation_gets_its_own_question():
    answer = {"type": "ai", "content": "Tea!", "response_metadata": METADATA}
    turns = [{"type": "human", "content": "One?"}, answer, {"type": "human", "content": "Two?"}, answer]
    assert [trace.info.prompt for trace in read_all({"messages": turns})] == ["One?", "Two?"]


@pytest.mark.parametrize(
    "wrapper",
    [
        {"first": {"prompt": "a"}, "second": {"prompt": "b"}, "response": CHAT},
        {"failed": {"prompt": "a", "error": "Timeout"}, "retried": {"response": CHAT}},
        {"prompt": ["a", "b"], "response": CHAT},
        [{"prompt": "a"}, {"prompt": "b"}, CHAT],
        [CHAT, {"prompt": "a"}, CHAT, {"prompt": "b"}],
    ],
)
def test_a_prompt_that_may_be_another_responses_is_not_taken(wrapper):
    assert {trace.info.prompt for trace in read_all(wrapper) if trace.steps} == {None}


@pytest.mark.parametrize(
    "asked",
    [
        {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]}
            ],
            "seed": 3,
        },
        {"input": "Hi", "seed": 3},
        {"inputs": "Hi", "parameters": {"seed": 3}},
        {"text": "Hi", "sampling_params": {"seed": 3}},
        {"prompt": "Hi", "options": {"seed": 3, "num_predict": -1}},
        {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {"seed": 3}},
    ],
)
def test_a_request_is_read_in_any_servers_words(asked):
    info = read_one({"request": asked, "response": CHAT}).info
    assert (info.prompt, info.reported) == ("Hi", ReportedSettings(seed=3))


def test_lists_of_tokens_are_texts_but_lists_of_alternatives_are_not():
    assert len(read_all({"first": ENTRIES, "second": ENTRIES[:1]})) == 2
    with pytest.raises(BadFile, match="no logprobs in a known shape"):
        read_one({"word": "Tea", "top_logprobs": ENTRIES[0]["top_logprobs"]})


def test_the_search_is_bounded_in_depth_and_in_work():
    deep = CHAT
    for _ in range(2):
        deep = json.loads('{"a":' * 40 + json.dumps(json.dumps(deep)) + "}" * 40)
    with pytest.raises(BadFile, match="nested more than 64 levels"):
        read_one(deep)
    with pytest.raises(BadFile, match="values to search through"):
        read_one([*[0] * 2_000_001, CHAT])
