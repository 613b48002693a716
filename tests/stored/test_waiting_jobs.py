"""Jobs that were waiting when a site was upgraded must run. Each `jobs.jsonl` was dumped by its release."""

import json
from pathlib import Path

import pytest
from django.core.management.color import no_style
from django.db import connection

from inference.answers import answer
from inference.format.parts import unpack
from inference.format.trace import Trace
from tests.servers.conftest import run_server_jobs
from tests.stored.test_earlier_releases import upgrade_from
from tests.support.visitor import Visitor, route
from traces.jobs.kinds import handler_for
from traces.models import Answer, Job, Part, Study, StudyResult, TraceRow

HERE = Path(__file__).parent


def upgrade(release):
    upgrade_from(HERE / f"{release}-jobs" / "jobs.jsonl")
    # The rows came with their ids, so PostgreSQL's counters have not moved.
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [Answer, Job, Part, StudyResult]):
            cursor.execute(statement)


def assert_traces_and_question_are_done():
    api, (made, waiting) = Visitor(), ({"id": row.pk} for row in TraceRow.objects.order_by("created_at"))
    assert api.detail(waiting)["text"] == api.detail(made)["text"] == " floor,"
    assert api.read(route(made, "attention/"), layer=4, head=11)["matrix"][3][2] > 0.9
    synchronous = Answer.objects.get(key="")
    assert unpack(bytes(synchronous.blob), Trace).info.text == " floor,"
    assert not Job.objects.exists()


def test_the_waiting_jobs_of_release_1_0_run(transactional_db, run_jobs):
    upgrade("1.0.0")
    run_jobs()
    assert_traces_and_question_are_done()


def test_the_waiting_jobs_of_release_1_1_run_and_a_paused_sweep_goes_on(transactional_db, run_jobs, pool):
    upgrade("1.1.0")
    paused = Job.objects.get(answer__progress__gt=0)
    payload = handler_for(paused.kind).payload(paused)
    assert payload.measured
    run_jobs()

    assert_traces_and_question_are_done()
    resumed = unpack(bytes(Answer.objects.get(pk=paused.answer_id).blob), payload.work.answer_type)
    effects = [span.effect for span in answer(payload.work, pool).spans]
    assert [span.effect for span in resumed.spans] == pytest.approx(effects, abs=1e-3)
    study = Study.objects.get()
    assert (study.status, study.rows_done) == ("done", 4)
    assert len(Visitor().read(f"/api/studies/{study.pk}/attribution/", variant=0)["heads"]) == 12


def test_the_waiting_jobs_of_release_1_2_run_and_no_sample_is_paid_for_twice(
    transactional_db, run_jobs, move_added_model
):
    upgrade("1.2.0")
    server = move_added_model()
    server.reply = "Goodbye"
    kinds = {"trace", "synchronous_trace", "question", "study", "mean", "study_divergence", "study_neuron"}
    assert set(Job.objects.values_list("kind", flat=True)) == kinds
    run_jobs()
    run_server_jobs()

    assert not Job.objects.exists()
    *_, served = map(Visitor().read, json.loads((HERE / "1.2.0-jobs/paths.json").read_text()))
    seeds = {group["answer"]: group["seeds"] for group in served["steps"][0]["groups"]}
    assert seeds == {"Hello there": [1, 2], "Goodbye": [3, 4]}
    assert [body["seed"] for body in server.bodies] == [3, 4]
    assert Visitor().detail({"id": TraceRow.objects.get(title="Waiting").pk})["text"] == " floor,"
    assert unpack(bytes(Answer.objects.get(key="").blob), Trace).info.text == " floor"
    graded = Visitor().read(f"/api/studies/{Study.objects.get(title='What comes next?').pk}/rows/")
    assert [row["expected"] for row in graded["results"]] == ["4", "11"]
    assert graded["results"][0]["correct"]
