"""Imports of calls that have no numbers: no logprobs, a tool call, or a failure."""

import io
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from inference.format.readers import read_file
from traces import storage
from traces.models import TraceRow

REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Weather in Paris?"}]}
CALL = {"id": "c1", "function": {"name": "weather", "arguments": '{"city": "Paris"}'}}


def response(finish="stop", logprobs=None, **message):
    return {"choices": [{"message": message, "finish_reason": finish, "logprobs": logprobs}]}


def lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def upload(client, content):
    answer = client.post("/api/imports/", {"file": io.BytesIO(content)})
    assert answer.status_code == 201, answer.text
    return [TraceRow.objects.get(pk=one["id"]) for one in answer.json()["traces"]]


def test_a_log_keeps_every_call_and_each_survives_its_archive(client, db):
    answers = [
        response(content="Sunny, 21 °C."),
        response("tool_calls", tool_calls=[CALL]),
        {"error": "Busy"},
    ]
    rows = upload(client, lines(*({"request": REQUEST, "response": answer} for answer in answers)))
    archives = [
        b"".join(client.get(f"/api/traces/{row.pk}/archive.json.gz").streaming_content) for row in rows
    ]

    for text, call, failed in (rows, [upload(client, archive)[0] for archive in archives]):
        assert [row.status for row in (text, call, failed)] == ["done", "done", "failed"]
        assert [step.text for step in storage.load_trace(text).steps] == ["Sunny", ",", " 21", " °", "C", "."]
        assert json.loads(storage.load_trace(call).info.text) == {
            "name": "weather",
            "arguments": {"city": "Paris"},
        }
        assert failed.error_message == "The server answered with an error, 'Busy'."
        for row in (text, call, failed):
            assert row.total_logprob is None
            assert "Weather in Paris?" in client.get(row.get_absolute_url()).text


def test_a_response_that_is_logged_twice_is_one_trace_with_the_numbers_of_either():
    plain, scored = (response(content="Hi", logprobs=one) for one in (None, [{"token": "Hi", "logprob": -1}]))
    for other, logprob in ((plain, None), (scored, -1)):
        (saved,) = read_file(lines({"a": plain, "b": other})).traces
        assert saved.trace.steps[0].logprob == logprob


def test_a_long_stream_with_no_logprobs_is_read_to_its_end():
    chunk = b'data: {"choices": [{"delta": {"content": " a"}}]}\n\n'
    (saved,) = read_file(chunk * 10_000).traces
    assert len(saved.trace.steps) == 10_000


@settings(max_examples=50, derandomize=True)
@given(st.text(min_size=1))
def test_the_words_join_to_the_text(text):
    (saved,) = read_file(lines(response(content=text))).traces
    assert "".join(step.text for step in saved.trace.steps) == saved.trace.info.text == text
