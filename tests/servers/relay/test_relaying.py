"""Calls that are relayed to a stand-in: what reaches it, what comes back, and what is kept."""

import io
import json
import socket
import threading
import zipfile

import pytest
from django.test import Client

from inference.servers import relayed_answer
from tests.servers.conftest import run_server_jobs
from tests.support.relay import (
    HELLO,
    PATH,
    PICTURE,
    TOOL_CALL,
    TOOLS,
    account,
    call,
    error_of,
    events_of,
    finished,
    kept,
)
from tests.support.stand_in import KEY, LOGPROB
from traces import storage
from traces.models import Charge, TraceRow


def test_the_body_goes_on_as_sent_with_logprobs_and_the_sites_key(app, server):
    picture = {"type": "image_url", "image_url": {"url": PICTURE}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "https://example.com/ is?"}, picture]}]
    response = call(app, messages=messages, mirostat={"tau": 1.5}, temperature=0.25)

    asked = {"model": "org/chat:8b", "logprobs": True, "top_logprobs": 20}
    assert server.bodies == [{"messages": messages, "mirostat": {"tau": 1.5}, "temperature": 0.25} | asked]
    assert server.keys == [f"Bearer {KEY}"]
    (choice,) = response.json()["choices"]
    assert (choice["message"]["content"], choice["logprobs"]) == ("Hello there", None)
    assert response.json()["model"] == "big.gguf"
    row, trace = kept(response)
    assert (row.is_call, row.is_imported, row.visibility, row.owner) == (True, False, "private", app.user)
    assert [(step.text, step.logprob) for step in trace.steps] == [(one, LOGPROB) for one in "Hello there"]
    assert (trace.info.params.temperature, trace.info.params.top_p) == (0.25, 1)
    assert "Only text is kept" in " ".join(trace.info.warnings) and row.stored_bytes < 10_000
    assert account("bob").get(row.get_absolute_url()).status_code == 404


def test_a_server_with_no_key_does_not_get_the_clients(app, server):
    assert call(app, model="open").status_code == 200
    assert server.keys == [None]


def test_a_model_is_also_found_by_the_servers_name_for_it(app):
    assert kept(call(app, model="org/chat:8b"))[0].model_label == "lab"
    assert error_of(call(app, model="gpt-9")) == (404, "model_not_found")


def test_a_client_that_asks_for_logprobs_gets_them(app, server):
    first, *_ = events_of(call(app, stream=True, logprobs=True, top_logprobs=2))
    assert server.bodies[0]["top_logprobs"] == 2
    assert first["choices"][0]["logprobs"]["content"][0]["logprob"] == LOGPROB


def test_each_chunk_is_passed_on_as_it_comes_and_hanging_up_keeps_the_steps(app, server):
    server.faults = ["hang"]
    response = call(app, stream=True)
    chunks = iter(response.streaming_content)
    said = [json.loads(next(chunks)[6:])["choices"][0]["delta"]["content"] for _ in range(3)]
    response.close()

    assert said == list("Hel") and server.hung_up.wait(10)
    row, trace = kept(response)
    assert (row.status, trace.info.text, trace.steps[0].logprob) == ("cancelled", "Hel", LOGPROB)


def test_hanging_up_on_a_silent_server_closes_its_connection(app, server):
    server.faults = ["hang"]
    ours, clients = socket.socketpair()
    threading.Thread(target=lambda: server.hanging.wait(30) and clients.close()).start()
    with ours:
        body = {"model": "lab", "messages": HELLO}
        response = app.post(PATH, body, content_type="application/json", **{"gunicorn.socket": ours})
    row, _ = kept(response)
    assert server.hung_up.wait(10) and row.status == "cancelled"
    assert "Say hello." in app.get(row.get_absolute_url()).text


def test_a_schema_passes_through_and_its_keys_are_drawn_as_dictated(app, server):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
    asked = {
        "type": "json_schema",
        "json_schema": {"name": "a", "schema": schema | {"additionalProperties": False}},
    }
    server.reply = '{"a":7}'
    _, trace = kept(call(app, response_format=asked))
    assert server.bodies[0]["response_format"] == trace.info.params.response_format == asked
    assert {step.text: step.dictated for step in trace.steps}.items() >= {"a": True, "7": False}.items()


@pytest.mark.parametrize(("fault", "code"), [("error", "server_error"), ("cut", "server_cut_short")])
def test_a_stream_that_fails_keeps_its_steps(app, server, fault, code):
    server.faults = [fault]
    response = call(app, stream=True)
    assert ({"error": {"message": "The engine died"}} in events_of(response)) == (fault == "error")
    row, trace = kept(response)
    assert (row.status, row.error_code, trace.info.text) == ("failed", code, "Hel")


def test_each_choice_is_a_trace(app):
    row, _ = kept(finished(call(app, n=3, stream=True)))
    assert [one.step_count for one in TraceRow.objects.filter(batch=row.batch, family=row.family)] == [11] * 3


@pytest.mark.parametrize("status", [400, 403])
def test_a_refusal_of_logprobs_is_remembered_for_that_shape_of_request(app, server, status):
    server.refuses = lambda body: status if "logprobs" in body and "tools" in body else None
    responses = [call(app, tools=TOOLS), call(app, tools=TOOLS), call(app)]

    assert ["logprobs" in body for body in server.bodies] == [True, False, False, True]
    assert [response.status_code for response in responses] == [200] * 3
    row, trace = kept(responses[0])
    assert [(step.text, step.logprob) for step in trace.steps] == [("Hello", None), (" there", None)]
    assert (row.status, row.total_logprob) == ("done", None)
    assert "steps are words, not tokens" in app.get(row.get_absolute_url()).text


def test_nothing_is_remembered_if_the_second_try_fails_too(app, server):
    server.faults = [400, 400]
    assert [call(app).status_code, call(app).status_code] == [400, 200]
    assert ["logprobs" in body for body in server.bodies] == [True, False, True]


@pytest.mark.parametrize(("theirs", "ours"), [(429, 429), (500, 500), (404, 404), (401, 502), (302, 502)])
def test_an_error_keeps_its_status_but_not_the_key_or_the_address(app, server, theirs, ours):
    server.faults = [theirs]
    response = call(app, stream=True)
    row, _ = kept(response)
    page = app.get(row.get_absolute_url()).text

    assert (response.status_code, len(server.bodies), row.status) == (ours, 1, "failed")
    assert "Say hello." in page and "This trace failed" in page
    for secret in (KEY, server.address, "/srv/models"):
        assert secret not in response.text + page
    assert ("No luck at" in response.json()["error"]["message"]) == (theirs != 401)


def test_a_server_that_is_down_gives_502_and_a_failed_trace(app, server):
    server.__exit__()
    response = call(app, model="capped")
    assert error_of(response) == (502, "server_unreachable")
    assert kept(response)[0].error_code == "server_unreachable"
    assert not Charge.objects.filter(meter__startswith="server:").exists()


def test_a_tool_call_with_no_logprobs_is_kept(app, server):
    server.reply, server.calls, server.finish = "", [TOOL_CALL], "tool_calls"
    row, trace = kept(finished(call(app, tools=TOOLS, stream=True)))
    assert (row.status, trace.info.finish_reason) == ("done", "tool_calls")
    assert [(one.name, one.arguments) for one in trace.info.tool_calls] == [("weather", '{"city": "Paris"}')]
    assert {step.logprob for step in trace.steps} == {None}


def test_the_list_shows_each_kind_of_relayed_call(app, server):
    server.reply = '{"a": 7}'
    finished(call(app, stream=True))
    server.faults = [500]
    call(app)
    server.reply, server.calls, server.finish = "", [TOOL_CALL], "tool_calls"
    call(app, tools=TOOLS)
    app.force_login(app.user)
    tool, failed, scored = (summary for _, summary in app.get("/calls/").context["calls"])
    assert (tool.answer, tool.ending, tool.least_likely) == ('weather({"city": "Paris"})', "Tool call", None)
    assert (failed.message, failed.ending) == ("Say hello.", "Failed") and "HTTP 500" in failed.answer
    assert (scored.ending, scored.least_likely.path, scored.least_likely.logprob) == (
        "Finished",
        "a",
        LOGPROB,
    )


def test_text_that_llama_cpp_held_back_is_kept_with_no_number(app, server):
    server.held = {2, 3}
    _, trace = kept(finished(call(app, model="llama", stream=True)))
    assert trace.info.text == "Hello there"
    assert [(step.text, step.logprob) for step in trace.steps[1:4]] == [
        ("e", LOGPROB),
        ("ll", None),
        ("o", LOGPROB),
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": []},
        {"messages": [{"role": "wizard", "content": 7}, {"role": "user", "content": "a\ud800\x00"}]},
        {"messages": [{"role": "assistant", "content": None, "tool_calls": [TOOL_CALL]}]},
        {"temperature": 50, "max_tokens": 10**6, "stop": 7, "seed": -5, "tools": [3], "stream_options": 1},
    ],
)
def test_whatever_the_server_answers_is_kept_and_opens(app, fields):
    row, _ = kept(call(app, **fields))
    assert (row.status, app.get(row.get_absolute_url()).status_code) == ("done", 200)
    archive = b"".join(app.get(f"/api/traces/{row.pk}/archive.json.gz").streaming_content)
    assert app.post("/api/imports/", {"file": io.BytesIO(archive)}).status_code == 201


def test_a_server_that_refuses_to_count_still_gives_logprobs(app, server):
    server.refuses = lambda body: 422 if "stream_options" in body else None
    assert (
        kept(finished(call(app, model="capped", stream=True, max_tokens=50)))[0].total_logprob == 11 * LOGPROB
    )


def test_past_the_quota_a_call_works_and_is_not_kept(app, settings):
    settings.HEATMAP_QUOTA_MB = 1e-4
    first, second = call(app), call(app)
    assert second.json()["choices"] == first.json()["choices"]
    assert (second["X-Heatmap-Trace"], TraceRow.objects.count()) == ("not kept: quota_exceeded", 1)


def test_a_failure_to_record_does_not_fail_the_call(app, monkeypatch, caplog):
    monkeypatch.setattr(storage, "write_parts", lambda parts: 1 / 0)
    response = call(app)
    assert (response.status_code, response["X-Heatmap-Trace"]) == (200, "not kept: recording_failed")
    assert events_of(call(app, stream=True))[-1] == "data: [DONE]"
    assert not TraceRow.objects.exists()


def test_a_failure_to_read_the_answer_does_not_fail_the_call(app, monkeypatch):
    monkeypatch.setattr(relayed_answer, "decode_leniently", lambda *_: 1 / 0)
    assert call(app).json()["choices"][0]["message"]["content"] == "Hello there"
    assert events_of(call(app, stream=True))[-1] == "data: [DONE]"


def test_a_call_is_rerun_with_its_settings(app, server):
    row, _ = kept(call(app, temperature=0.5, seed=4, max_tokens=30))
    child = app.post(f"/api/traces/{row.pk}/rerun/", {}, content_type="application/json").json()
    run_server_jobs()
    again = TraceRow.objects.get(pk=child["id"])
    assert (again.status, again.is_call, again.visibility, again.step_count) == ("done", False, "private", 11)
    sent = server.bodies[-1]
    assert (sent["messages"], sent["temperature"], sent["seed"], sent["max_completion_tokens"]) == (
        HELLO,
        0.5,
        4,
        30,
    )


def test_calls_survive_the_account_export(app, server):
    call(app)
    server.faults = [500]
    call(app)
    server.reply, server.calls, server.finish = "", [TOOL_CALL], "tool_calls"
    call(app, tools=TOOLS)
    browser = Client()
    browser.force_login(app.user)
    exported = b"".join(browser.get("/account/traces.zip").streaming_content)
    assert zipfile.is_zipfile(io.BytesIO(exported))
    bob = account("bob")
    assert bob.post("/api/imports/", {"file": io.BytesIO(exported)}).status_code == 201

    def calls_of(client):
        rows = TraceRow.objects.filter(owner=client.user, is_call=True, visibility="private").order_by(
            "step_count"
        )
        return [
            (row.status, row.error_code, row.error_message, storage.load_trace(row).steps) for row in rows
        ]

    assert calls_of(bob) == calls_of(app) and len(calls_of(bob)) == 3
