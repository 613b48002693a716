import gzip
import json

import pytest

from tests.support.visitor import Visitor, refusal, route
from traces.models import Job, Part, TraceRow


@pytest.mark.parametrize(
    ("after", "steps"), [(-1, [0, 1, 2, 3, 4, 5]), (0, [1, 2, 3, 4, 5]), (4, [5]), (99, [])]
)
def test_after_gives_the_steps_past_it(api, store, after, steps):
    progress = api.read(route(store(), "steps/"), after=after)
    assert (progress["status"], progress["basis"]) == ("done", "model")
    assert [row["step"] for row in progress["steps"]] == steps


def test_polling_takes_few_queries_and_writes_nothing(api, store, django_assert_max_num_queries):
    trace = store()
    with django_assert_max_num_queries(4) as captured:
        api.steps(trace)
    assert all(query["sql"].startswith("SELECT") for query in captured)


def test_a_part_is_sent_as_it_is_stored_and_unzipped_for_a_client_that_cannot(api, store):
    trace = store()
    zipped = Visitor(Accept_Encoding="gzip").get(route(trace, "parts/lens/"))
    assert zipped["Content-Encoding"] == "gzip"
    assert zipped.content == bytes(Part.objects.get(name="lens").blob)
    assert api.read(route(trace, "parts/lens/")) == json.loads(gzip.decompress(zipped.content))


def test_a_part_that_is_missing_says_whether_it_may_still_come(api, run_jobs):
    trace = api.submit(probes=[])
    refusal(api.get(route(trace, "parts/lens/")), 409)
    run_jobs()
    assert api.get(route(trace, "parts/lens/")).status_code == 202
    refusal(api.get(route(trace, "parts/request/")), 404)


def test_the_owner_can_rename_and_publish(api, store):
    trace = store()
    changed = Visitor.holding(trace).send("PATCH", route(trace), {"title": " Zebra ", "visibility": "public"})
    assert (changed.json()["title"], changed.json()["visibility"]) == (" Zebra ", "public")
    assert [row["id"] for row in api.read("/api/traces/", q="zebra")["results"]] == [trace["id"]]


def test_renaming_leaves_a_private_trace_private(store):
    trace = store(visibility="private")
    assert (
        Visitor.holding(trace).send("PATCH", route(trace), {"title": "New"}).json()["visibility"] == "private"
    )


@pytest.mark.parametrize("change", [{"prompt": "x"}, {"title": " "}, {"title": None}, {"visibility": None}])
def test_nothing_else_can_be_changed(store, change):
    trace = store()
    assert list(refusal(Visitor.holding(trace).send("PATCH", route(trace), change), 400)["fields"]) == list(
        change
    )


def test_deleting_leaves_nothing_of_a_trace_even_while_it_is_queued(api):
    trace = api.submit()
    assert Visitor.holding(trace).send("DELETE", route(trace)).status_code == 204
    refusal(api.get(route(trace)), 404)
    assert (TraceRow.objects.count(), Part.objects.count(), Job.objects.count()) == (0, 0, 0)


def test_a_cancelled_trace_is_never_run_and_cancelling_again_is_no_error(api, run_jobs):
    trace = api.submit()
    for _ in range(2):
        assert Visitor.holding(trace).post(route(trace, "cancel/")).json()["status"] == "cancelled"
    run_jobs()
    assert (api.detail(trace)["status"], api.steps(trace)) == ("cancelled", [])


def test_a_finished_trace_cannot_be_cancelled(store):
    trace = store()
    assert "done" in refusal(Visitor.holding(trace).post(route(trace, "cancel/")), 409)["message"]


@pytest.mark.parametrize(("sweep", "query"), [("influence", {"token": 5}), ("sources", {"by": "word"})])
def test_polling_a_sweep_does_not_split_its_spans_again(api, store, monkeypatch, sweep, query):
    path = route(store(), f"{sweep}/")
    assert api.get(path, **query).status_code == 202
    monkeypatch.delattr(f"inference.questions.{sweep}.spans_before")
    assert (api.get(path, **query).status_code, Job.objects.count()) == (202, 1)
