"""Sources, fields and a field's options, through the API and the worker."""

import json
import math

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.visitor import Visitor, refusal, route
from traces.jobs import answers
from traces.models import Job

PROMPT = "Tom has a cat.\nAnn has a dog.\nWho has a dog?\n"
JSON_REPLY = '```json\n{"owner": "Ann", "pets": [{"is_dog": true}]}\n```'


def imported(api, name, content):
    (trace,) = api.client.post("/api/imports/", {"file": SimpleUploadedFile(name, content)}).json()["traces"]
    return trace


def test_answers_are_kept_in_the_archive_and_the_offline_file(api, run_jobs):
    trace = api.submit(prompt=PROMPT, continuation=JSON_REPLY)
    assert refusal(api.get(route(trace, "fields/")), 409)["code"] == "not_finished"
    run_jobs()
    asked = {"sources/": "by=paragraph", "options/": "path=pets[0].is_dog", "fields/": ""}
    for tail in ("sources/", "options/"):
        assert api.get(route(trace, f"{tail}?{asked[tail]}")).status_code == 202
    run_jobs()
    found = {tail: api.read(route(trace, f"{tail}?{query}")) for tail, query in asked.items()}
    assert [span["text"] for span in found["sources/"]["spans"]] == ["Tom has a cat.\n", "Ann has a dog.\n"]
    owner, is_dog = found["fields/"]["fields"]
    (step,) = (step for step in api.steps(trace) if step["token"] == "Ann")
    assert (owner["path"], owner["start"], owner["logprob"]) == ("owner", step["step"], step["logprob"])
    assert found["options/"]["options"][0]["logprob"] == pytest.approx(is_dog["logprob"], abs=2e-3)

    offline = api.get(f"/t/{trace['id']}/offline.html").getvalue()
    for key in (b'"sources/?by=paragraph"', b'"options/?path=pets%5B0%5D.is_dog"', b'"fields/?"'):
        assert key in offline
    copy = imported(api, "a.json.gz", api.get(route(trace, "archive.json.gz")).getvalue())
    assert {tail: api.read(route(copy, f"{tail}?{query}")) for tail, query in asked.items()} == found
    assert not Job.objects.exists()

    for path, message in [
        ("owner", "neither a boolean nor"),
        ("age", "has no field"),
        ("a[", "must be such as"),
    ]:
        assert message in refusal(api.get(route(trace, f"options/?path={path}")), 400)["fields"]["path"][0]


def test_an_imported_answer_that_was_cut_short_has_its_fields_with_no_worker(api):
    pieces = {'{"mood":"': -0.1, "sad": math.log(0.72), '","why":"': -0.1, "It ra": -3.0}
    entries = [{"token": token, "logprob": logprob, "top_logprobs": []} for token, logprob in pieces.items()]
    message = {"role": "assistant", "content": "".join(pieces)}
    choice = {"index": 0, "message": message, "logprobs": {"content": entries}, "finish_reason": "length"}
    response = {"object": "chat.completion", "model": "m", "choices": [choice]}
    found = api.read(route(imported(api, "a.json", json.dumps(response).encode()), "fields/"))
    rows = [
        (one["path"], one["value"], math.exp(one["logprob"]), one["is_cut_short"]) for one in found["fields"]
    ]
    assert rows == [("mood", "sad", pytest.approx(0.72), False), ("why", "It ra", math.exp(-3), True)]
    assert (found["basis"], found["is_cut_short"]) == ("reported", True)


def test_an_answer_without_json_has_no_fields_and_a_private_one_has_none_to_give(api, store):
    assert api.read(route(store(), "fields/"))["fields"] == []
    refusal(api.get(route(store(visibility="private"), "fields/")), 404)


def test_sources_show_their_progress_let_a_trace_in_and_can_be_stopped(
    api, runner, run_jobs, store, monkeypatch
):
    monkeypatch.setattr("inference.probes.sweep.BATCH_TOKENS", 1)
    monkeypatch.setattr(answers, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(answers, "SHORTEST_TURN_SECONDS", 0)
    whole = api.computed(route(store(), "sources/"), run_jobs, by="word").json()
    path = route(store(), "sources/?by=word")
    api.get(path)
    assert (api.send("DELETE", path).status_code, Job.objects.count()) == (204, 0)
    assert api.get(path).json()["progress"] == 0
    # Too long to run inside the sweep, which has to pause for it.
    other = Visitor("192.0.2.9").submit(max_new_tokens=12, temperature=0)
    runner.run_next_job()
    assert 0 < api.get(path).json()["progress"] < 1
    runner.run_next_job()
    assert (api.detail(other)["status"], api.get(path).status_code) == ("done", 202)
    run_jobs()
    assert api.read(path) == whole


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "This prompt is one paragraph"),
        ({"by": "letter"}, "by must be one of token, word, sentence, paragraph, message"),
        ({"within": "3"}, "within must be START,END"),
        ({"within": "5,9"}, "START below both END and 5"),
        ({"within": "0,5"}, "within must leave out some of the prompt"),
        ({"by": "word"}, "would read 73 tokens, and the limit is 50. Choose a larger unit"),
    ],
)
def test_bad_sources_are_refused_before_they_run(api, store, settings, query, message):
    settings.HEATMAP_MAX_SWEEP_TOKENS = 50
    assert message in refusal(api.get(route(store(), "sources/"), **query), 400)["message"]
    assert not Job.objects.exists()


def test_an_enums_value_that_was_cut_short_is_called_that(api, run_jobs):
    schema = {"type": "object", "properties": {"mood": {"enum": ["glad", "sad"]}}}
    wanted = {"type": "json_schema", "json_schema": {"name": "mood", "schema": schema}}
    trace = api.submit(continuation='{"mood": "s', response_format=wanted)
    run_jobs()
    assert "mood was cut short" in refusal(api.get(route(trace, "options/?path=mood")), 400)["message"]
