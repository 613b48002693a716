"""OpenAI's own client, calling local models on a running site."""

import json
import math
import socket
from typing import Literal

import openai
import pydantic
import pytest

from tests.support.browsing import FormClient
from tests.support.needs import model_folder

SMOL, GRANITE = "smollm2-135m-instruct", "granite-4.0-350m"
ASK = [{"role": "user", "content": "What is the capital of France?"}]
STORY = [{"role": "user", "content": "Tell me a very long story."}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the current weather in a city.", "parameters": CITY}
TOOLS = [{"type": "function", "function": WEATHER}]


def strict(parameters):
    return {"type": "function", "function": WEATHER | {"strict": True, "parameters": parameters}}


@pytest.fixture(scope="module")
def key(site):
    browser = FormClient(site)
    browser.sign_up("local-caller")
    return browser.create_token()


@pytest.fixture(scope="module")
def chat(site, key):
    with openai.OpenAI(base_url=f"{site.url}/v1", api_key=key, max_retries=0) as client:
        yield client.chat.completions


@pytest.fixture
def read(site, key):
    return lambda path: site.get(path, headers={"Authorization": f"Bearer {key}"}).json()


def api_path(response):
    return response.headers["X-Heatmap-Trace"].replace("/t/", "/api/traces/")


def test_an_answer_has_the_text_counts_and_logprobs_of_plain_transformers(chat):
    import torch
    import transformers

    from tests.support.reference import plain_logits, plain_model

    reply = chat.create(model=SMOL, messages=ASK, temperature=0, logprobs=True, top_logprobs=12)
    folder = model_folder(SMOL)
    tokenizer, network = (
        transformers.AutoTokenizer.from_pretrained(folder),
        plain_model(folder, torch.float32),
    )
    prompt = tokenizer.apply_chat_template(ASK, add_generation_prompt=True, return_tensors="pt")
    ids, start = network.generate(**prompt, do_sample=False, max_new_tokens=50)[0], prompt.input_ids.shape[1]
    (choice,) = reply.choices
    assert choice.message.content == tokenizer.decode(ids[start:-1])
    assert choice.finish_reason == "stop"
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (start, len(ids))
    expected = plain_logits(network, ids.tolist())[start - 1 : -2].log_softmax(-1).topk(12)
    for entry, logprobs, top_ids in zip(choice.logprobs.content, *expected, strict=True):
        assert entry.logprob == entry.top_logprobs[0].logprob
        assert [one.logprob for one in entry.top_logprobs] == pytest.approx(logprobs.tolist(), abs=2e-3)
        assert bytes(entry.bytes).decode() == entry.token == tokenizer.decode(top_ids[0])


def test_a_call_is_a_private_trace_with_openais_defaults_and_no_probes(chat, read, site):
    response = chat.with_raw_response.create(model=SMOL, messages=ASK, seed=1, stop=" ")
    trace = read(api_path(response))
    params = trace["params"]
    assert (params["temperature"], params["top_p"], params["probes"]) == (1, 1, [])
    assert params["max_new_tokens"] == 4096
    assert (trace["visibility"], trace["status"]) == ("private", "done")
    assert site.get(api_path(response)).status_code == 404


@pytest.mark.parametrize("top_logprobs", [0, 2])
def test_a_stream_adds_up_to_the_answer_without_one(chat, top_logprobs):
    call = {"model": SMOL, "messages": STORY, "n": 2, "seed": 5, "max_tokens": 5}
    call |= {"logprobs": True, "top_logprobs": top_logprobs}
    whole = chat.create(**call)
    *chunks, last = chat.create(**call, stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage) == ([], whole.usage)
    assert whole.usage.completion_tokens == 10
    assert whole.choices[0].message.content != whole.choices[1].message.content
    for choice in whole.choices:
        pieces = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert pieces[0].delta.role == "assistant"
        assert "".join(piece.delta.content or "" for piece in pieces) == choice.message.content
        assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + ["length"]
        entries = [entry for piece in pieces if piece.logprobs for entry in piece.logprobs.content]
        assert "".join(entry.token for entry in entries) == choice.message.content
        assert {len(entry.top_logprobs) for entry in entries} == {top_logprobs}
        total = math.fsum(entry.logprob for entry in choice.logprobs.content)
        assert math.fsum(entry.logprob for entry in entries) == pytest.approx(total, abs=1e-3)


def test_a_stop_string_is_left_out_even_across_tokens(chat):
    call = {"model": SMOL, "messages": ASK, "temperature": 0, "stop": ["f Fra"], "max_tokens": 20}
    (choice,) = chat.create(**call).choices
    assert (choice.message.content, choice.finish_reason) == ("The capital o", "stop")
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chat.create(**call, stream=True))
    assert streamed == "The capital o"


def test_parse_gives_a_pydantic_model_and_takes_its_own_reply_back(chat):
    class Verdict(pydantic.BaseModel):
        mood: Literal["glad", "sad"]

    asked = [{"role": "user", "content": "The parcel came late. As JSON: my mood."}]
    call = {"model": SMOL, "temperature": 0, "max_tokens": 80}
    message = chat.parse(**call, messages=asked, response_format=Verdict).choices[0].message
    assert message.parsed == Verdict.model_validate_json(message.content)
    assert (
        chat.create(model=SMOL, messages=[*asked, message, *ASK], max_tokens=1).usage.completion_tokens == 1
    )


def test_reasoning_comes_apart_from_the_content(chat):
    thinking = [*ASK, {"role": "assistant", "content": "<think>"}]
    call = {"model": SMOL, "messages": thinking, "temperature": 0, "max_tokens": 4}
    reply = chat.create(**call)
    message = reply.choices[0].message
    assert message.reasoning_content and message.content == ""
    assert reply.usage.completion_tokens_details.reasoning_tokens == 4
    deltas = [chunk.choices[0].delta.model_dump() for chunk in chat.create(**call, stream=True)]
    assert "".join(delta.get("reasoning_content", "") for delta in deltas) == message.reasoning_content


@pytest.mark.parametrize(
    ("fields", "param", "named"),
    [
        ({"tools": TOOLS}, "tools", f"{SMOL} cannot use tools"),
        ({"tools": TOOLS, "tool_choice": "required"}, "tool_choice", "tool_choice"),
        ({"tools": [strict(CITY | {"not": {}})]}, "tools", "uses not"),
        ({"reasoning_effort": "high"}, "reasoning_effort", "reasoning_effort"),
        ({"modalities": ["text", "audio"]}, "modalities", "modalities"),
        ({"top_logprobs": 3}, "top_logprobs", "needs logprobs"),
        ({"max_completion_tokens": 5000}, "max_completion_tokens", "between 1 and 4096"),
        ({"model": "gpt2"}, "messages", "no chat template"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages", "image_url"),
        ({"messages": [{"role": "user", "content": "a " * 9000}]}, "messages", "Shorten the conversation"),
        (
            {"messages": [{"role": "user", "content": "a " * 8000}], "max_tokens": 500},
            "messages",
            "max_tokens",
        ),
    ],
)
def test_what_a_local_model_cannot_honour_is_refused_by_name(chat, fields, param, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat.create(**{"model": SMOL, "messages": ASK, **fields})
    assert refusal.value.param == param
    assert named in refusal.value.body["message"]


def test_closing_a_stream_cancels_the_run_and_keeps_its_steps(chat, read, site):
    endless = {"logit_bias": {"2": -100}, "stream": True}
    with chat.create(model=SMOL, messages=STORY, **endless) as stream:
        seen = next(chunk.choices[0].delta.content for chunk in stream if chunk.choices[0].delta.content)
    path = api_path(stream.response)
    site.wait_until(lambda: read(path)["status"] == "cancelled", "the run to be cancelled")
    assert "".join(step["text"] for step in read(f"{path}steps/")["steps"]).startswith(seen)


def test_hanging_up_on_a_call_without_a_stream_cancels_it_too(key, read, site):
    body = json.dumps({"model": SMOL, "messages": STORY, "logit_bias": {"2": -100}})
    headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nContent-Type: application/json"

    def running():
        listed = read("/api/traces/?mine=true&calls=true")["results"]
        return next((f"/api/traces/{one['id']}/" for one in listed if one["status"] == "running"), None)

    with socket.create_connection(("127.0.0.1", site.port)) as connection:
        head = f"POST /v1/chat/completions HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}"
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        path = site.wait_until(running, "the call to run")
        site.wait_until(lambda: read(f"{path}steps/")["steps"], "a first step")
    site.wait_until(lambda: read(path)["status"] == "cancelled", "the run to be cancelled")
    assert read(f"{path}steps/")["steps"]


@pytest.mark.system
def test_granite_completes_a_tool_loop(chat, read):
    messages = [{"role": "user", "content": "What is the weather in Oslo?"}]
    call = {
        "model": GRANITE,
        "messages": messages,
        "tools": [strict(CITY)],
        "temperature": 0,
        "max_tokens": 40,
    }
    response = chat.with_raw_response.create(**call)
    (choice,) = response.parse().choices
    (asked,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert (asked.function.name, json.loads(asked.function.arguments)) == ("get_weather", {"city": "Oslo"})
    (kept,) = read(api_path(response))["tool_calls"]
    assert (kept["name"], kept["arguments"]) == (asked.function.name, asked.function.arguments)
    fields = read(f"{api_path(response)}fields/")["fields"]
    assert {field["path"]: field["value"] for field in fields}["arguments.city"] == "Oslo"

    pieces = [chunk.choices[0] for chunk in chat.create(**call, stream=True, parallel_tool_calls=False)]
    (streamed,) = [one for piece in pieces for one in piece.delta.tool_calls or ()]
    assert streamed.function.model_dump() == asked.function.model_dump()
    assert not any(piece.delta.content for piece in pieces)
    assert pieces[-1].finish_reason == "tool_calls"

    short = CITY | {"properties": {"city": {"type": "string", "maxLength": 3}}}
    with pytest.raises(openai.InternalServerError, match="do not fit its schema") as failure:
        chat.create(**call | {"tools": [strict(short)]})
    assert failure.value.code == "tool_call_invalid"

    result = {"role": "tool", "tool_call_id": asked.id, "content": '{"celsius": 17, "sky": "cloudy"}'}
    messages += [choice.message, result]
    (final,) = chat.create(**call).choices
    assert (final.finish_reason, final.message.tool_calls) == ("stop", None)
    assert "17" in final.message.content
