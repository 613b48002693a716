import logging
import sys

import msgspec
import pytest

from inference import engine
from inference.params import PROBES
from inference.requests import Decoded, Stepped
from tests.support.rows import fresh
from tests.support.stored import load_whole_trace
from traces import storage
from traces.jobs.cleanup import write_off
from traces.models import Job, Stage, Status, TraceRow
from traces.trace import queue, recorder


def is_step(event):
    return isinstance(event, Stepped)


def test_what_is_stored_is_what_the_engine_made(enqueue, run_jobs, pool):
    row = enqueue("Ünï\0code 😊", probes=PROBES)
    run_jobs()

    stored = load_whole_trace(row)
    direct = engine.make_trace(pool.get("pythia-70m"), storage.load_request(row))
    assert msgspec.structs.replace(stored, info=direct.info) == direct
    assert stored.info.prompt == "Ünï\0code 😊"
    assert (fresh(row).status, fresh(row).stage, fresh(row).step_count) == (Status.DONE, "", 6)
    assert storage.load_previews([row])[row.pk].steps == direct.steps
    assert list(TraceRow.objects.matching("üNÏ\0CODE")) == [row]
    assert not Job.objects.exists()


def test_the_first_token_is_readable_at_once(enqueue, run_jobs, after_event):
    row, seen = enqueue(), []
    after_event(is_step, lambda: seen.extend([fresh(row).stage, len(storage.load_trace(row).steps)]))
    run_jobs()

    assert seen == [Stage.GENERATING, 1]


def test_the_text_is_readable_before_the_probes(enqueue, run_jobs, after_event):
    row, seen = enqueue(probes=PROBES), []
    after_event(
        lambda e: isinstance(e, Decoded), lambda: seen.extend([fresh(row).stage, storage.part_names(row)])
    )
    run_jobs()

    assert seen == [Stage.PROBING, ["info", "prompt_tokens", "steps", "candidates"]]


def test_cancelling_one_of_a_batch_keeps_its_steps_and_spares_the_others(enqueue, run_jobs, after_event):
    cancelled, spared = enqueue(count=2)
    after_event(is_step, lambda: queue.cancel(cancelled))
    run_jobs()

    assert (fresh(cancelled).status, fresh(spared).status) == (Status.CANCELLED, Status.DONE)
    assert 1 <= len(storage.load_trace(cancelled).steps) < len(storage.load_trace(spared).steps)


def test_cancelling_during_the_probes_keeps_the_whole_text(enqueue, run_jobs, after_event):
    row = enqueue(probes=PROBES)
    after_event(lambda event: isinstance(event, Decoded), lambda: queue.cancel(row))
    run_jobs()

    assert (fresh(row).status, len(storage.load_trace(row).steps)) == (Status.CANCELLED, 6)
    assert "lens" not in storage.part_names(row)


def test_deleting_one_of_a_running_batch_spares_the_others(enqueue, run_jobs, after_event):
    deleted, spared = enqueue(count=2)
    after_event(is_step, lambda: queue.remove(deleted))
    run_jobs()

    assert [(row.pk, row.status) for row in TraceRow.objects.all()] == [(spared.pk, Status.DONE)]
    assert storage.part_names(deleted) == []


def test_the_time_limit_fails_a_trace_and_keeps_its_steps(enqueue, run_jobs, after_event, runner):
    row = enqueue()
    after_event(is_step, lambda: setattr(runner.leases[-1], "deadline", 0))
    run_jobs()

    assert (fresh(row).status, fresh(row).error_code) == (Status.FAILED, "time_limit")
    assert 1 <= len(storage.load_trace(row, "candidates").steps) < 6


def test_a_request_that_the_model_refuses_fails_with_the_reason_and_the_next_one_runs(enqueue, run_jobs):
    refused, following = enqueue(layers=(99,)), enqueue()
    run_jobs()

    assert fresh(refused).error_message == "layers must be between 0 and 5; found 99."
    assert fresh(following).status == Status.DONE


def test_a_crash_in_the_model_is_shown_without_its_text(enqueue, run_jobs, after_event, caplog):
    def crash():
        raise RuntimeError("/srv/private/path")

    row = enqueue()
    after_event(is_step, crash)
    run_jobs()

    assert (fresh(row).status, fresh(row).error_code) == (Status.FAILED, "inference_failed")
    assert "RuntimeError" in fresh(row).error_message
    assert "private" not in fresh(row).error_message
    assert len(storage.load_trace(row).steps) == 1
    assert [record.msg for record in caplog.records if record.levelno == logging.ERROR] == [
        "unforeseen error"
    ]


@pytest.mark.parametrize("dies_after", [Stepped, Decoded])
def test_a_cancel_during_a_retry_keeps_the_steps_that_were_shown(
    enqueue, runner, after_event, monkeypatch, dies_after
):
    monkeypatch.setattr(recorder, "LONGEST_FLUSH_SECONDS", 0)
    row, counts = enqueue(max_new_tokens=12, probes=PROBES), []

    def is_far_enough(event):
        return isinstance(event, dies_after) and len(storage.load_part(row, "steps")) >= 8

    with pytest.MonkeyPatch.context() as first_attempt:
        first_attempt.setattr(engine, "run", engine.run)
        after_event(is_far_enough, sys.exit)
        with pytest.raises(SystemExit):
            runner.run_next_job()
    write_off(runner.heartbeat.name)
    shown = load_whole_trace(row)

    def cancel():
        counts.append(len(storage.load_part(row, "steps")))
        queue.cancel(row)

    after_event(is_step, cancel)
    runner.run_next_job()

    assert (fresh(row).status, fresh(row).step_count) == (Status.CANCELLED, len(shown.steps))
    assert counts == [len(shown.steps)]
    assert load_whole_trace(row) == shown
