"""A study outlasts a server's passing failures, and can be resumed after a lasting one."""

import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from inference.servers.connection import ATTEMPTS
from tests.support.studies import COMPLAINTS, make_study, route, rows_of
from tests.support.visitor import refusal
from traces.conf import site_catalog
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.runner import ServerRunner
from traces.models import Job, Study
from traces.studies import job


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("inference.servers.outages.LONGEST_PAUSE", 0.01)
    monkeypatch.setattr(job, "WAKE_SECONDS", 0.01)


def generate(visitor, model="lab", **fields):
    variants = [{"model": model, "prompt": "{{text}}", **fields}]
    return make_study(visitor, variants=variants, labels=None, expected=None)


def run_once():
    """The jobs that are waiting now. One that goes back in the queue is not taken again."""
    runner = ServerRunner(Heartbeat(site_catalog().server_aliases))
    runner.heartbeat.publish()
    for _ in range(Job.objects.count()):
        runner.run_next_job()
        runner.join()


@pytest.mark.parametrize("status", [503, 429, 500])
def test_a_study_waits_out_a_failing_server_and_says_so(lab, visitor, status):
    study = generate(visitor)
    lab.faults = [None] + [status] * 100
    for _ in range(3):
        run_once()
    detail = visitor.read(route(study))
    assert (detail["status"], detail["rows_done"], detail["error"]) == ("running", 1, None)
    assert f"HTTP {status}" in detail["retrying"] and "tries again" in visitor.get(study["url"]).text
    lab.faults = []
    run_once()
    detail = visitor.read(route(study))
    assert (detail["status"], detail["retrying"], Job.objects.count()) == ("done", None, 0)
    assert [row["text"] for row in rows_of(visitor, study)] == ["Hello there"] * 3


@pytest.mark.parametrize("failure", [[500] * ATTEMPTS, ["error"], ["cut"]])
def test_a_case_that_a_working_server_always_fails_on_fails_alone(lab, visitor, failure):
    study = generate(visitor)
    lab.faults = [*failure, None] * 2
    for _ in range(3):
        run_once()
    detail, rows = visitor.read(route(study)), rows_of(visitor, study)
    assert (detail["status"], detail["retrying"]) == ("done", None)
    assert [row["text"] for row in rows if not row["error"]] == ["Hello there"] * 2


@pytest.mark.parametrize("faults", [[500] * ATTEMPTS, ([503] * ATTEMPTS + [None]) * 2])
def test_no_row_fails_for_one_error_or_for_an_overloaded_server(lab, visitor, faults):
    study = generate(visitor)
    lab.faults = list(faults)
    for _ in range(4):
        run_once()
    assert [row["text"] for row in rows_of(visitor, study)] == ["Hello there"] * 3


def test_a_study_fails_when_the_server_stays_down_and_resumes_where_it_stopped(lab, visitor):
    study = generate(visitor)
    lab.faults = [None] + [503] * 10 * ATTEMPTS
    run_once()
    Study.objects.update(retrying_since=timezone.now() - timedelta(minutes=10))
    run_once()
    detail = visitor.read(route(study))
    assert (detail["status"], detail["rows_done"], detail["retrying"]) == ("failed", 1, None)
    assert "HTTP 503" in detail["error"]["message"] and "10 minutes" in detail["error"]["message"]

    lab.faults, lab.bodies = [], []
    assert visitor.post(route(study, "resume/")).json()["error"] is None
    run_once()
    assert (visitor.read(route(study))["status"], len(rows_of(visitor, study)), len(lab.bodies)) == (
        "done",
        3,
        2,
    )


def test_resuming_on_a_later_day_counts_against_the_servers_daily_cap(lab, visitor):
    study = generate(visitor, "capped", max_new_tokens=10)
    for _ in range(2):
        visitor.post(route(study, "cancel/"))
        assert visitor.post(route(study, "resume/")).status_code == 200
    visitor.post(route(study, "cancel/"))
    Study.objects.update(created_at=timezone.now() - timedelta(days=1))
    assert "100 tokens of capped" in refusal(visitor.post(route(study, "resume/")), 429)["message"]
    assert (visitor.read(route(study))["status"], Job.objects.count()) == ("cancelled", 0)


def test_a_study_in_a_terminal_waits_out_a_failing_server_too(lab, tmp_path):
    study = {"cases": COMPLAINTS["cases"], "variants": [{"model": "lab", "prompt": "{{text}}"}]}
    (tmp_path / "study.json").write_text(json.dumps(study))
    lab.faults = [None] + [503] * 3 * ATTEMPTS
    call_command("study", tmp_path / "study.json", f"--out={tmp_path}")
    assert ((tmp_path / "rows.csv").read_text().count("Hello there"), len(lab.bodies)) == (
        3,
        3 + 3 * ATTEMPTS,
    )
