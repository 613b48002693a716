"""The outcomes route on a local model."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.visitor import Visitor, refusal, route
from traces.models import Job, TraceRow

QUERY = {"steps": "2,0", "samples": 4, "answer": r"regex:(\w+).*"}


def test_outcomes_are_kept_for_everyone_and_a_seed_makes_its_example_again(api, store, run_jobs):
    trace = store()
    found = api.computed(route(trace, "outcomes/"), run_jobs, **QUERY).json()
    assert (found["answer"], found["temperature"], [one["step"] for one in found["steps"]]) == (
        "floor",
        1,
        [0, 2],
    )
    assert [(group["answer"], group["count"]) for group in found["steps"][1]["groups"]] == [("floor", 4)]
    assert TraceRow.objects.count() == 1
    assert Visitor("192.0.2.9").read(route(trace, "outcomes/"), **QUERY | {"temperature": 1}) == found
    group = found["steps"][0]["groups"][-1]
    again = api.queue(route(trace, "rerun/"), {"from_step": 0, "temperature": 1, "seed": group["seeds"][0]})
    run_jobs()
    assert api.detail(again)["text"] == group["example"]

    archive = b"".join(api.get(route(trace, "archive.json.gz")).streaming_content)
    copy = api.client.post("/api/imports/", {"file": SimpleUploadedFile("a.json.gz", archive)}).json()[
        "traces"
    ][0]
    assert api.read(route(copy, "outcomes/"), **QUERY) == found


def test_whoever_started_it_can_stop_it(api, store):
    path = route(store(), "outcomes/?samples=4")
    assert api.post(path).status_code == 202
    assert Visitor("192.0.2.9").send("DELETE", path).status_code == 204 and Job.objects.count() == 1
    assert api.send("DELETE", path).status_code == 204 and Job.objects.count() == 0


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"steps": "0,6"}, "steps must be between 0 and 5"),
        ({"steps": "-1"}, "steps must be made of whole numbers"),
        ({"steps": ",".join(map(str, range(33)))}, "at most 32"),
        ({"samples": 257}, "between 1 and 256"),
        ({"temperature": "nan"}, "temperature must be a number"),
        ({"answer": "regex:(a"}, "pattern that cannot be used"),
        ({"answer": "json:a["}, "needs a path"),
        ({"answer": "last"}, "text, number, json:PATH or regex:PATTERN"),
    ],
)
def test_bad_input_is_refused_by_name(api, store, query, cause):
    error = refusal(api.get(route(store(), "outcomes/"), **query), 400)
    assert cause in error["message"] and list(error["fields"]) == list(query) and not Job.objects.exists()
