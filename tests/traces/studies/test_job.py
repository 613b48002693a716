"""A study's jobs: they give way to traces, and leave each row exactly once however they end."""

import pytest

from inference.studies import running, scoring
from tests.support.studies import COMPLAINTS, make_study, route, rows_of
from tests.support.visitor import Visitor, refusal
from traces.jobs.cleanup import write_off
from traces.models import Job, Study, StudyResult

ONE_VARIANT = {"variants": COMPLAINTS["variants"][:1]}


@pytest.fixture
def api(db, monkeypatch):
    """Each row is a batch of its own."""
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 1)
    return Visitor.browser()


@pytest.fixture
def before_second_row(monkeypatch):
    """Call it with something to do once, between the first row's storing and the second's."""

    def arrange(action):
        measure, pending = running.run_rows, [action]

        def interrupted(*args, **options):
            for index, rows in enumerate(measure(*args, **options)):
                if index == 1 and pending:
                    pending.pop()()
                yield rows

        monkeypatch.setattr(running, "run_rows", interrupted)

    return arrange


def test_a_trace_waits_for_one_batch_and_the_study_then_goes_on(api, runner, before_second_row):
    study, traces = make_study(api, **ONE_VARIANT), []
    before_second_row(lambda: traces.append(Visitor().submit(max_new_tokens=1)))
    runner.run_next_job()
    runner.run_next_job()
    assert (api.detail(traces[0])["status"], api.read(route(study))["progress"]) == ("done", 2 / 3)
    runner.run_next_job()
    assert (api.read(route(study))["status"], [row["case"] for row in rows_of(api, study)]) == (
        "done",
        [0, 1, 2],
    )


def test_a_worker_that_lost_its_lease_stores_no_more_and_another_does_the_rest(
    api, runner, before_second_row
):
    study = make_study(api, **ONE_VARIANT)
    before_second_row(lambda: write_off(runner.heartbeat.name))
    runner.run_next_job()
    assert len(rows_of(api, study)) == 1
    runner.run_next_job()
    assert (Study.objects.get().rows_done, [row["case"] for row in rows_of(api, study)]) == (3, [0, 1, 2])


def test_cancelling_keeps_the_rows_so_far(api, run_jobs, before_second_row):
    study = make_study(api)
    refusal(Visitor().post(route(study, "cancel/")), 403)
    before_second_row(lambda: api.post(route(study, "cancel/")))
    run_jobs()
    detail = api.post(route(study, "cancel/")).json()
    assert (detail["status"], detail["rows_done"], Job.objects.count()) == ("cancelled", 1, 0)


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_resumed_study_keeps_its_rows_and_runs_the_rest(api, run_jobs, before_second_row, ending):
    study = make_study(api)
    before_second_row(lambda: api.post(route(study, "cancel/")) if ending == "cancelled" else 1 / 0)
    run_jobs()
    kept = list(StudyResult.objects.values_list("pk", flat=True))
    assert (api.read(route(study))["status"], len(kept)) == (ending, 1)
    assert ['id="resume"' in one.get(study["url"]).text for one in (api, Visitor())] == [True, False]
    refusal(Visitor().post(route(study, "resume/")), 403)

    first, jobs = api.post(route(study, "resume/")).json(), Job.objects.count()
    assert (first["status"], first["error"], first["rows_done"]) == ("queued", None, 1)
    assert (api.post(route(study, "resume/")).status_code, Job.objects.count()) == (200, jobs)
    run_jobs()
    assert (api.read(route(study))["status"], len(rows_of(api, study)), Job.objects.count()) == ("done", 6, 0)
    assert StudyResult.objects.filter(pk__in=kept).exists()
    assert refusal(api.post(route(study, "resume/")), 409)["code"] == "already_ended"


def test_a_job_that_outlives_a_cancel_and_a_resume_makes_no_row_twice(api, run_jobs, before_second_row):
    study = make_study(api)

    def resume_and_run():
        # As a cancel leaves it when workers have its jobs locked.
        Study.objects.update(status="cancelled")
        api.post(route(study, "resume/"))
        run_jobs()

    before_second_row(resume_and_run)
    run_jobs()
    assert (Study.objects.get().rows_done, api.read(route(study))["status"], Job.objects.count()) == (
        6,
        "done",
        0,
    )


def test_deleting_a_running_study_leaves_nothing(api, run_jobs, before_second_row):
    study = make_study(api)
    before_second_row(lambda: api.send("DELETE", route(study)))
    run_jobs()
    assert [table.objects.count() for table in (Study, StudyResult, Job)] == [0, 0, 0]


def test_a_failure_that_is_no_one_cases_ends_the_study_with_its_cause(api, run_jobs, before_second_row):
    study = make_study(api)
    before_second_row(lambda: 1 / 0)
    run_jobs()
    detail = api.read(route(study))
    assert (detail["status"], detail["rows_done"], Job.objects.count()) == ("failed", 1, 0)
    assert "ZeroDivisionError" in detail["error"]["message"]


def test_a_study_that_stores_far_more_than_was_estimated_is_stopped_and_keeps_its_rows(api, run_jobs):
    study = make_study(api)
    Study.objects.update(stored_bytes=512 * 2**20)
    run_jobs()
    detail = api.read(route(study))
    assert (detail["error"]["code"], detail["rows_done"], Job.objects.count()) == ("study_too_large", 1, 0)


def test_a_small_study_does_not_wait_for_a_large_one(api):
    large, small = make_study(api, cases=COMPLAINTS["cases"] * 100), make_study(api, **ONE_VARIANT)
    assert list(Job.objects.values_list("study", flat=True)[:3]) == [large["id"], small["id"], large["id"]]


def test_a_study_that_is_stopped_early_has_a_fair_sample_under_every_variant(api, runner):
    cases = [{"text": "so " * (1 + case // 20), "label": "no"} for case in range(200)]
    study = make_study(api, cases=cases)
    for _ in range(2):
        runner.run_next_job()
    api.post(route(study, "cancel/"))
    first, second = ([row["case"] for row in rows_of(api, study, variant=variant)] for variant in range(2))
    assert first == second and len(first) == 8
    assert min(first) < 100 < max(first)


def test_a_trace_does_not_wait_for_the_end_of_a_long_row(api, runner, before_second_row):
    labels = {"yes": [" a b", " c d", " e f"], "no": [" g h", " i j"]}
    study, traces = make_study(api, cases=COMPLAINTS["cases"][:1], labels=labels, **ONE_VARIANT), []
    before_second_row(lambda: traces.append(Visitor().submit(max_new_tokens=1)))
    runner.run_next_job()
    runner.run_next_job()
    assert (api.detail(traces[0])["status"], rows_of(api, study)) == ("done", [])
    runner.run_next_job()
    assert api.read(route(study))["status"] == "done"
