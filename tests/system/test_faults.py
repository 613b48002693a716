"""Every accepted job ends exactly once, whatever breaks. Most tests run on both stacks."""

import pytest

from tests.support.studies import COMPLAINTS
from tests.support.studies import route as study_route
from tests.system.cluster import LONG, interrupt, only_embedded, only_scaled, token_ids


def assert_done_as_if_undisturbed(cluster, trace):
    ended = cluster.wait_for(trace)
    assert (ended["status"], ended["error"]) == ("done", None)
    assert token_ids(ended) == cluster.undisturbed_tokens
    return ended


def interrupt_together(cluster):
    """Two jobs that one worker has taken together, as soon as each has its first steps."""
    cluster.freeze(cluster.worker)
    try:
        traces = [cluster.submit(**LONG) for _ in range(2)]
    finally:
        cluster.worker.resume()
    cluster.wait_until(lambda: all(cluster.progress(trace)["steps"] for trace in traces), "the first steps")
    assert [cluster.progress(trace)["status"] for trace in traces] == ["running"] * 2
    return traces


def test_the_job_of_a_killed_worker_is_redone_with_the_same_tokens(cluster):
    trace = interrupt(cluster)

    cluster.worker.kill()
    cluster.worker.wait()
    cluster.add_worker()

    assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.endings(1) == [(2, "done")]


def test_a_frozen_worker_that_wakes_after_its_lease_changes_nothing(cluster):
    trace = interrupt(cluster)

    cluster.freeze(cluster.worker)
    try:
        cluster.add_worker()
        before_waking = assert_done_as_if_undisturbed(cluster, trace)
        cluster.endings(1)
    finally:
        cluster.worker.resume()

    assert cluster.endings(2) == [(2, "done"), (1, "abandoned")]
    assert cluster.wait_for(trace) == before_waking


@only_embedded
def test_jobs_taken_together_by_a_killed_worker_are_each_redone(cluster):
    traces = interrupt_together(cluster)

    cluster.worker.kill()
    cluster.worker.wait()
    cluster.add_worker()

    for trace in traces:
        assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.endings(2) == [(2, "done")] * 2


@only_scaled
def test_a_worker_frozen_with_several_jobs_changes_none_when_it_wakes(cluster):
    traces = interrupt_together(cluster)

    cluster.freeze(cluster.worker)
    try:
        cluster.add_worker()
        before_waking = [assert_done_as_if_undisturbed(cluster, trace) for trace in traces]
        cluster.endings(2)
    finally:
        cluster.worker.resume()

    assert cluster.endings(4) == [(2, "done")] * 2 + [(1, "abandoned")] * 2
    assert [cluster.wait_for(trace) for trace in traces] == before_waking


@only_scaled
def test_jobs_taken_together_outlast_failing_writes_and_sigterm(cluster):
    failures, traces = len(cluster.events("write failed")), interrupt_together(cluster)

    with cluster.refusing_steps():
        cluster.wait_until(lambda: len(cluster.events("write failed")) > failures, "a write to fail")
    cluster.worker.terminate()

    assert cluster.worker.wait(60) == 0
    for trace in traces:
        assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.endings(2) == [(1, "done")] * 2


@only_scaled
def test_an_idle_worker_goes_on_while_the_broker_is_down(cluster):
    with cluster.broker_down():
        assert cluster.small_trace()["status"] == "done"


def test_a_job_accepted_while_the_broker_is_down_runs_when_it_comes_back_empty(cluster):
    with cluster.broker_down():
        trace = cluster.submit(**LONG)

    assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.events("broker unreachable")
    assert cluster.endings(1) == [(1, "done")]


@only_scaled
def test_a_job_whose_message_was_lost_with_the_broker_still_runs(cluster):
    cluster.worker.terminate()
    cluster.worker.wait(60)
    trace = cluster.submit(**LONG)

    with cluster.broker_down():
        assert cluster.progress(trace)["status"] == "queued"
    cluster.add_worker()

    assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.endings(1) == [(1, "done")]


def test_a_job_goes_on_while_the_web_is_killed_and_restarted(cluster):
    trace = interrupt(cluster)

    killed = cluster.web_processes()
    for process in killed:
        process.kill()

    assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.child("web") != killed[0]
    assert cluster.endings(1) == [(1, "done")]


def test_a_write_that_fails_for_a_moment_loses_nothing(cluster):
    failures = len(cluster.events("write failed"))

    with cluster.refusing_steps():
        trace = cluster.submit(**LONG)
        cluster.wait_until(lambda: len(cluster.events("write failed")) > failures, "a write to fail")

    assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.endings(1) == [(1, "done")]


def test_writes_that_keep_failing_end_in_a_visible_failure(cluster):
    with cluster.refusing_steps():
        ended = cluster.wait_for(cluster.submit(**LONG))

    assert (ended["status"], ended["error"]["code"]) == ("failed", "worker_lost")
    assert cluster.endings(2) == [(1, "abandoned"), (2, "abandoned")]
    assert cluster.sql("SELECT id FROM traces_job") == []


def test_sigterm_finishes_the_job_in_hand_and_leaves_the_next_to_another_worker(cluster):
    running, waiting = interrupt(cluster), cluster.submit(**LONG)

    cluster.worker.terminate()

    assert cluster.worker.wait(60) == 0
    assert cluster.progress(running)["status"] == "done"
    assert cluster.progress(waiting)["status"] == "queued"
    cluster.add_worker()
    assert_done_as_if_undisturbed(cluster, waiting)
    assert cluster.endings(2) == [(1, "done"), (1, "done")]


@only_scaled
@pytest.mark.parametrize(
    "start", [lambda cluster: [interrupt(cluster)], interrupt_together], ids=["one", "two"]
)
def test_a_job_survives_a_restart_of_the_database(cluster, start):
    traces = start(cluster)

    cluster.postgres.stop()
    cluster.postgres.start()

    for trace in traces:
        assert_done_as_if_undisturbed(cluster, trace)
    assert cluster.worker.poll() is None


@only_scaled
def test_a_job_waits_for_a_worker_that_serves_its_model(cluster):
    other = cluster.submit(prompt="Hello", model="distilgpt2", max_new_tokens=2)
    cluster.make_trace(prompt="Hello", max_new_tokens=2)
    waiting = cluster.progress(other)
    assert (waiting["status"], waiting["worker_available"]) == ("queued", False)

    cluster.add_worker("distilgpt2")

    assert cluster.wait_for(other)["status"] == "done"


@only_scaled
def test_two_workers_share_a_study_that_outlives_one_of_them_and_lets_a_trace_pass(cluster):
    cluster.add_worker()
    cases = [{"text": f"Parcel {number} came cracked.", "label": "yes"} for number in range(320)]
    study = cluster.post("/api/studies/", COMPLAINTS | {"cases": cases}).json()
    own = f"study_id = '{study['id']}'"

    def detail():
        return cluster.get(study_route(study)).json()

    def holders():
        return cluster.sql(f"SELECT DISTINCT worker FROM traces_job WHERE {own} AND worker <> ''")

    def is_frozen_at_work():
        cluster.freeze(cluster.worker)
        return len(holders()) == 2 or cluster.worker.resume()

    cluster.wait_until(lambda: detail()["rows_done"], "the first rows")
    cluster.wait_until(is_frozen_at_work, "both workers to hold a job")
    cluster.worker.kill()
    cluster.worker.wait()

    cluster.small_trace()
    assert cluster.sql(f"SELECT 1 FROM traces_job WHERE {own} AND attempt = 0")
    cluster.wait_until(lambda: detail()["status"] != "running", "the study to end", pause=0.3)
    rows = cluster.sql(f'SELECT "case", variant FROM traces_studyresult WHERE {own} AND NOT is_failed')
    assert sorted(rows) == [(case, variant) for case in range(320) for variant in range(2)]
    assert (detail()["status"], holders()) == ("done", [])
