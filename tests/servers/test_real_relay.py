"""OpenAI's own client against the real llama.cpp and Ollama, directly and through the site."""

import tempfile
from pathlib import Path

import openai
import pytest
import requests
from django.contrib.auth.models import User

from tests.servers.conftest import run_server_jobs
from tests.support import model_servers
from tests.support.model_servers import LOCAL_TWIN, NAME
from traces import storage
from traces.models import ApiToken, TraceRow

# A cached prompt is read in other batches, which moves the last digits.
TOLERANCE = 0.01
QUESTION = {
    "messages": [{"role": "user", "content": "Capital of France?"}],
    "temperature": 0,
    "max_tokens": 4,
}
ARGUMENTS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ASKED = {"role": "user", "content": "Weather in Paris?"}
CALL = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Paris"}'}}
# SmolLM2 was not trained to call tools. It copies the calls that it is shown, in a template that has them.
TOOL_USE = {
    "messages": [ASKED, {"role": "assistant", "content": "", "tool_calls": [CALL]}] * 3 + [ASKED],
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": ARGUMENTS}}],
    "temperature": 0,
    "max_tokens": 40,
}
JINJA = (
    "{% if tools %}<|im_start|>system\n{{ tools|tojson }}<|im_end|>\n{% endif %}"
    '{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or "" }}{% for c in m.tool_calls or [] %}'
    '<tool_call>\n{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments|tojson }}}\n'
    "</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GO_TEMPLATE = (
    "{{- range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}{{ if .ToolCalls }}<tool_call>\n"
    '{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}'
    "\n</tool_call>{{ end }}<|im_end|>\n{{ end }}{{ if .Tools }}{{ end }}<|im_start|>assistant\n"
)


@pytest.fixture(scope="module", params=["llama.cpp", "ollama"])
def server(request, gguf):
    """Its kind and its address."""
    folder = Path(tempfile.mkdtemp(dir=gguf.parent))
    if request.param == "llama.cpp":
        with model_servers.llama_cpp(gguf, folder, "--chat-template", JINJA) as url:
            yield request.param, url
        return
    with model_servers.ollama(gguf, folder) as url:
        model = {"model": NAME, "from": NAME, "template": GO_TEMPLATE, "stream": False}
        requests.post(f"{url.removesuffix('/v1')}/api/create", json=model, timeout=120).raise_for_status()
        yield request.param, url


@pytest.fixture
def clients(server, use_models, live_server):
    """One that calls the server, and one that differs only in its address and key."""
    kind, url = server
    use_models(f'[models.real]\nurl = "{url}"\nserver = "{kind}"\nname = "{NAME}"')
    key = ApiToken.objects.issue(User.objects.create_user("ann").pk, "app")
    with (
        openai.OpenAI(base_url=url, api_key="none", max_retries=0) as direct,
        openai.OpenAI(base_url=f"{live_server.url}/v1", api_key=key, max_retries=0) as relayed,
    ):
        yield direct, relayed


def ask(client, **fields):
    """The answer, or each of its chunks, without what differs from one call to the next. Then its trace."""
    response = client.chat.completions.with_raw_response.create(model=NAME, **fields)
    chunks = response.parse() if fields.get("stream") else [response.parse()]
    answer = [lasting(chunk.to_dict()) for chunk in chunks]
    path = response.headers.get("X-Heatmap-Trace")
    return answer, path and TraceRow.objects.get(pk=path.split("/")[2])


def lasting(value):
    if isinstance(value, dict):
        passing = ("id", "created", "timings", "prompt_tokens_details")
        return {key: None if key in passing else lasting(inner) for key, inner in value.items()}
    return list(map(lasting, value)) if isinstance(value, list) else value


def servers_numbers(direct, **fields):
    ((answer,), _) = ask(direct, **fields, logprobs=True, top_logprobs=2)
    return answer["choices"][0]["logprobs"]["content"]


def test_text_and_usage_are_the_same_and_each_call_leaves_the_servers_numbers(clients):
    direct, relayed = clients
    entries = servers_numbers(direct, **QUESTION)
    ways = [{}, {"stream": True}, {"stream": True, "stream_options": {"include_usage": True}}]
    for way in ways:
        answer, row = ask(relayed, **QUESTION, **way)
        assert answer == ask(direct, **QUESTION, **way)[0]
        trace = storage.load_trace(row, "candidates")
        assert (trace.info.text, trace.info.warnings) == ("The capital of France", [])
        assert [step.logprob for step in trace.steps] == pytest.approx(
            [e["logprob"] for e in entries], abs=TOLERANCE
        )
        assert trace.candidates[0].reported.tokens[:2] == [one["token"] for one in entries[0]["top_logprobs"]]
    assert answer[-1]["usage"]["completion_tokens"] == 4
    assert TraceRow.objects.count() == len(ways)
    assert "real" in [model.id for model in relayed.models.list()]


def test_a_tool_call_is_the_same_and_keeps_its_numbers(clients, server):
    direct, relayed = clients
    (whole,), whole_row = ask(relayed, **TOOL_USE)
    (expected,), _ = ask(direct, **TOOL_USE, logprobs=True, top_logprobs=1)
    entries = expected["choices"][0].pop("logprobs")["content"]
    chunks, streamed_row = ask(relayed, **TOOL_USE, stream=True)

    assert whole == expected and whole["choices"][0]["finish_reason"] == "tool_calls"
    assert chunks == ask(direct, **TOOL_USE, stream=True)[0]
    (paris,) = [entry["logprob"] for entry in entries if entry["token"] == "Paris"]
    for row in (whole_row, streamed_row):
        trace = storage.load_trace(row)
        assert [call.name for call in trace.info.tool_calls] == ["weather"]
        assert [s.logprob for s in trace.steps if s.token == "Paris"] == [pytest.approx(paris, abs=TOLERANCE)]
        is_held_back = server[0] == "llama.cpp" and row is streamed_row
        assert any("gave the numbers of only" in one for one in trace.info.warnings) == is_held_back
        assert ("branch" in trace.info.unavailable) == is_held_back


@pytest.mark.parametrize("stream", [False, True])
def test_an_error_is_the_same_and_is_kept(clients, server, stream):
    too_long = {"messages": [{"role": "user", "content": "a " * 900}]}
    fault = too_long if server[0] == "llama.cpp" else {"reasoning_effort": "extreme"}
    errors = []
    for client in clients:
        with pytest.raises(openai.BadRequestError) as raised:
            ask(client, **QUESTION | fault, stream=stream)
        errors.append(raised.value.body)
    assert errors[0] == errors[1]
    row = TraceRow.objects.get()
    assert row.status == "failed" and errors[0]["message"][:20] in row.error_message


def test_a_call_is_branched_rerun_and_looked_inside(clients, live_server, run_jobs):
    _, relayed = clients
    _, row = ask(relayed, **QUESTION | {"messages": [{"role": "system", "content": "Be brief."}, ASKED]})

    def child(route, **body):
        headers = {"Authorization": f"Bearer {relayed.api_key}"}
        url = f"{live_server.url}/api/traces/{row.pk}/{route}/"
        made = requests.post(url, json=body, headers=headers, timeout=60)
        assert made.status_code == 202, made.text
        run_server_jobs()
        run_jobs()
        return storage.load_trace(TraceRow.objects.get(pk=made.json()["id"], status="done"), "candidates")

    trace = storage.load_trace(row, "candidates")
    numbers = pytest.approx([step.logprob for step in trace.steps], abs=3 * TOLERANCE)
    assert [step.logprob for step in child("rerun").steps] == numbers
    assert [step.logprob for step in child("score", model=LOCAL_TWIN, probes=[]).steps] == numbers
    other = trace.candidates[1].reported.tokens[1]
    branch = child("branch", step=1, text=other)
    assert [step.token for step in branch.steps[:2]] == [trace.steps[0].token, other]
    assert len(branch.steps) > 2 and None not in [step.logprob for step in branch.steps]
