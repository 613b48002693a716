import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from tests.support.stored import database_limited_to
from traces.access.quota import expire_anonymous
from traces.jobs.cleanup import clean_up, write_off
from traces.jobs.heartbeat import Heartbeat, ModelState, model_states, worker_available
from traces.jobs.lease import Lease, LostJob
from traces.jobs.runner import Runner
from traces.jobs.watchdog import Watchdog
from traces.models import Job, Status, TraceRow, Worker
from traces.trace import queue

MODELS = ["pythia-70m"]


def claim(worker="one"):
    return Lease.claim(worker, MODELS, loaded=MODELS)


def test_a_job_with_a_live_lease_is_left_to_its_worker(enqueue):
    enqueue()
    attempt = claim()

    clean_up()

    assert claim("two") is None
    assert attempt.renew()


def test_workers_that_claim_at_the_same_time_never_share_a_job(transactional_db, enqueue):
    rows = [enqueue() for _ in range(20)]

    def claim_all(worker):
        try:
            return [pk for attempt in iter(lambda: claim(worker), None) for pk in attempt.trace_ids]
        finally:
            connection.close()

    with ThreadPoolExecutor() as threads:
        claimed = [pk for share in threads.map(claim_all, "abcd") for pk in share]

    assert sorted(claimed) == sorted(row.pk for row in rows)


def test_a_stale_attempt_can_write_nothing(enqueue, let_leases_lapse):
    enqueue()
    stale = claim()
    let_leases_lapse()
    clean_up()

    def overwrite():
        TraceRow.objects.update(title="stale")

    with pytest.raises(LostJob):
        stale.write(overwrite)
    newer = claim("two")
    with pytest.raises(LostJob):
        stale.write(overwrite)

    assert TraceRow.objects.get().title == ""
    assert newer.renew()


def test_a_job_that_loses_two_workers_fails_visibly(enqueue, let_leases_lapse):
    row = enqueue()
    statuses = []
    for _ in range(2):
        claim()
        let_leases_lapse()
        clean_up()
        row.refresh_from_db()
        statuses.append(row.status)

    assert statuses == [Status.QUEUED, Status.FAILED]
    assert row.error_code == "worker_lost"
    assert not Job.objects.exists()


def test_a_cancel_outlives_the_worker_that_should_have_seen_it(enqueue):
    row = enqueue()
    claim()
    queue.cancel(row)

    write_off("one")

    row.refresh_from_db()
    assert row.status == Status.CANCELLED
    assert not Job.objects.exists()


def test_a_worker_stuck_past_the_hard_deadline_fails_its_job_and_exits(enqueue, settings, monkeypatch):
    def leave(status):
        raise SystemExit(status)

    monkeypatch.setattr(os, "_exit", leave)
    row = enqueue()
    runner = Runner(Heartbeat(MODELS))
    runner.leases = (claim(),)
    runner.leases[0].deadline = time.monotonic() - settings.HEATMAP_LEASE_SECONDS

    with pytest.raises(SystemExit, match="1"):
        Watchdog(runner).run()

    row.refresh_from_db()
    assert (row.status, row.error_code) == (Status.FAILED, "time_limit")


def test_a_model_stays_ready_when_swapped_out_but_not_when_its_worker_falls_silent(db):
    Heartbeat(MODELS, ever_loaded=frozenset(MODELS)).publish()
    assert model_states()["pythia-70m"] == ModelState("available", ready=True)
    assert not worker_available("gpt2")

    Worker.objects.update(alive_until=timezone.now() - timedelta(seconds=1))
    assert model_states()["pythia-70m"] == ModelState("no_worker", ready=False)


def test_only_old_anonymous_traces_expire_and_only_when_asked(settings, admin_user):
    old = {"created_at": timezone.now() - timedelta(days=31), "status": Status.DONE}
    TraceRow.objects.create(title="anonymous", **old)
    TraceRow.objects.create(title="owned", owner=admin_user, **old)
    TraceRow.objects.create(title="example", is_example=True, **old)
    TraceRow.objects.create(title="recent", status=Status.DONE)

    expire_anonymous()
    assert TraceRow.objects.count() == 4

    settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS = 30
    expire_anonymous()
    assert {row.title for row in TraceRow.objects.all()} == {"owned", "example", "recent"}


@pytest.mark.django_db(transaction=True)
def test_a_job_whose_results_do_not_fit_on_the_disk_fails_as_that(enqueue, run_jobs, settings, caplog):
    settings.HEATMAP_LEASE_SECONDS = 2
    row = enqueue(probes=("logit_lens", "attention", "activations"), max_new_tokens=32)
    with database_limited_to(spare_pages=12):
        run_jobs()
    row.refresh_from_db()
    assert (row.status, row.error_code) == ("failed", "disk_full")
    assert "disk is full" in row.error_message and "disk full" in caplog.messages
