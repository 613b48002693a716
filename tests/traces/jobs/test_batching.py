"""Jobs that are taken together end as they would have alone."""

import time

import pytest
import torch

from inference import engine
from inference.decoding.trace_builder import TraceBuilder
from inference.errors import DeviceLost
from inference.network import devices
from inference.params import PROBES
from inference.questions import AttentionQuestion, Sequence
from inference.requests import Decoded, Finished, Stepped
from tests.support.rows import fresh
from tests.support.stored import load_whole_trace
from traces import storage
from traces.jobs import answer_cache
from traces.jobs.answers import Pending, Ready
from traces.jobs.cleanup import clean_up, write_off
from traces.models import Job, Priority, Status
from traces.trace import queue

CLIENTS = ("ann", "bob", "cy")


@pytest.fixture
def batches(monkeypatch):
    """The prompts of each call to the engine."""
    seen, run = [], engine.run

    def watched(model, requests, *args, **options):
        seen.append([request.params.prompt for request in requests])
        return run(model, requests, *args, **options)

    monkeypatch.setattr(engine, "run", watched)
    return seen


@pytest.fixture
def three(enqueue):
    return lambda **fields: [enqueue(f"{name} said", client=name, **fields) for name in CLIENTS]


@pytest.fixture
def spoil(monkeypatch):
    """Change the logits that one prompt's third step gets, or raise there."""

    def install(prompt, change):
        advance = TraceBuilder.advance

        def spoiled(self, logits):
            is_due = self.plan.params.prompt == prompt and len(self.ids) == len(self.plan.prompt_ids) + 2
            return advance(self, change(logits) if is_due else logits)

        monkeypatch.setattr(TraceBuilder, "advance", spoiled)

    return install


def endings(rows):
    return [fresh(row).error_code or fresh(row).status for row in rows]


def token_ids(trace):
    return [token.token_id for token in trace.steps]


def raising(error):
    def change(_):
        raise error

    return change


def test_waiting_traces_are_decoded_together_with_the_tokens_they_have_alone(
    enqueue, run_jobs, batches, pool
):
    rows = [
        enqueue("The cat", client="ann", probes=PROBES),
        enqueue("Once upon a time, by the sea,", client="bob", max_new_tokens=11, temperature=1.3),
        *enqueue("Hello", client="cy", count=2, max_new_tokens=3, probes=("logit_lens",)),
    ]
    run_jobs()

    assert [len(batch) for batch in batches] == [4]
    for row in rows:
        stored = load_whole_trace(row)
        alone = engine.make_trace(pool.get("pythia-70m"), storage.load_request(row))
        assert token_ids(stored) == token_ids(alone)
        assert (stored.lens is None, stored.attention is None) == (
            alone.lens is None,
            alone.attention is None,
        )
    assert endings(rows) == ["done"] * 4
    assert not Job.objects.exists()


def test_a_backlog_does_not_overtake_a_job_that_cannot_join(enqueue, run_jobs, batches):
    enqueue("ann 1"), enqueue("ann 2")
    enqueue("bob", client="bob", model="gpt2", max_new_tokens=1)
    enqueue("cy", client="cy")
    run_jobs()

    assert batches == [["ann 1", "cy"], ["bob"], ["ann 2"]]


def test_a_class_goes_in_one_batch_and_a_backlog_no_further_than_one_job_could(enqueue, run_jobs, batches):
    for client in [*map(str, range(20)), *["ann"] * 20]:
        enqueue(client=client, max_new_tokens=1)
    run_jobs()

    assert [len(batch) for batch in batches] == [21, 16, 3]


def test_a_short_trace_is_not_held_up_by_a_long_one_behind_it_nor_by_examples(enqueue, run_jobs, batches):
    long = "word " * 250
    enqueue("short"), enqueue(long, client="bob")
    enqueue("one", priority=Priority.EXAMPLE), enqueue("two", priority=Priority.EXAMPLE)
    run_jobs()

    assert batches == [["short"], [long], ["one"], ["two"]]


def test_a_large_job_is_stored_part_by_part_and_lets_others_in(enqueue, runner, run_jobs, batches, settings):
    settings.HEATMAP_BATCH_TOKENS = 15
    samples, other = enqueue("large", count=5), enqueue("other", client="bob", max_new_tokens=12)

    runner.run_next_job()
    assert endings(samples) == ["done"] * 2 + ["queued"] * 3
    queue.cancel(samples[2])
    run_jobs()

    assert batches == [["large"] * 2, ["other"], ["large"] * 2]
    assert endings([*samples, other]) == ["done", "done", "cancelled", "done", "done", "done"]
    assert not Job.objects.exists()


def test_a_short_trace_ends_while_a_longer_one_goes_on(enqueue, run_jobs, after_event):
    long, short, seen = enqueue(max_new_tokens=30), enqueue(client="bob", probes=PROBES), []
    after_event(lambda event: isinstance(event, Finished), lambda: seen.extend(endings([long, short])))
    run_jobs()

    assert seen == ["running", "done"]


def test_a_question_is_answered_between_two_traces_of_a_batch(three, run_jobs, after_event):
    rows, seen = three(probes=PROBES), []
    question = AttentionQuestion(Sequence("pythia-70m", [510, 5798]), layer=0, head=0)

    def ask():
        seen.append(type(answer_cache.ask(rows[0], question, client="dee")))

    after_event(lambda event: isinstance(event, Decoded), ask)
    after_event(lambda event: isinstance(event, Finished) and event.index == 1, ask)
    run_jobs()

    assert seen == [Pending, Ready]
    assert endings(rows) == ["done"] * 3


@pytest.mark.parametrize("withdraw", [queue.cancel, queue.remove])
def test_withdrawing_the_first_job_spares_those_that_joined_it(three, run_jobs, after_event, withdraw):
    first, *others = three()
    after_event(lambda event: isinstance(event, Stepped), lambda: withdraw(first))
    run_jobs()

    assert [len(storage.load_trace(row).steps) for row in others] == [6, 6]
    assert endings(others) == ["done", "done"]
    assert not Job.objects.exists()


def test_a_cancel_does_not_wait_for_the_probes_of_others(three, run_jobs, after_event):
    rows, seen = three(probes=PROBES), []
    after_event(lambda event: isinstance(event, Decoded) and event.index == 2, lambda: queue.cancel(rows[2]))
    after_event(lambda event: isinstance(event, Finished), lambda: seen.extend(endings(rows)))
    run_jobs()

    assert seen == ["done", "running", "cancelled"]


def test_a_job_that_lost_its_lease_is_not_written_and_the_others_are(three, runner, after_event):
    rows = three()

    def lapse():
        Job.objects.filter(traces=rows[1]).update(lease_until="2000-01-01T00:00Z")
        clean_up()

    after_event(lambda event: isinstance(event, Stepped), lapse)
    runner.run_next_job()

    assert endings(rows) == ["done", "queued", "done"]
    assert storage.part_names(rows[1]) == []


def test_time_spent_on_one_job_does_not_count_against_the_others(three, run_jobs, settings, monkeypatch):
    settings.HEATMAP_JOB_SECONDS, skipped, monotonic = 1000, [], time.monotonic
    run_probes = engine.run_probes

    def slow_at_first(*args):
        skipped[:] = [2000]
        return run_probes(*args)

    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(skipped))
    monkeypatch.setattr(engine, "run_probes", slow_at_first)
    rows = three(probes=PROBES)
    run_jobs()

    assert endings(rows) == ["time_limit", "done", "done"]


def test_a_bad_plan_fails_only_its_own_trace(enqueue, three, run_jobs, batches):
    rows = [enqueue(client="dee", layers=(99,)), *three()]
    run_jobs()

    assert endings(rows) == ["invalid_request", "done", "done", "done"]
    assert len(batches) == 1


def test_logits_that_are_not_finite_fail_only_their_own_trace(three, run_jobs, batches, spoil):
    rows = three()
    spoil("bob said", lambda logits: logits * float("nan"))
    run_jobs()

    assert endings(rows) == ["done", "inference_failed", "done"]
    assert len(storage.load_trace(rows[1]).steps) == 2
    assert len(batches) == 1


def test_a_batch_that_runs_out_of_memory_is_retried_one_by_one(enqueue, run_jobs, batches, spoil):
    rows = [*enqueue("ann said", count=2), enqueue("bob said", client="bob")]
    spoil("bob said", lambda _: torch.empty(2**60, dtype=torch.uint8))
    run_jobs()

    assert endings(rows) == ["done", "done", "out_of_memory"]
    assert [len(batch) for batch in batches] == [3, 1, 1, 1]


def test_a_trace_that_kills_its_worker_sinks_no_other(enqueue, runner, spoil):
    rows = [enqueue("bob said", client="bob"), *enqueue("ann said", count=2), enqueue(client="cy")]
    spoil("bob said", raising(SystemExit))

    while Job.objects.exists():
        try:
            runner.run_next_job()
        except SystemExit:
            write_off(runner.heartbeat.name)

    assert endings(rows) == ["worker_lost", "done", "done", "done"]


def test_a_lost_device_stops_the_worker_and_fails_only_a_job_that_loses_it_again(
    three, run_jobs, spoil, monkeypatch
):
    rows = three()
    spoil("bob said", raising(RuntimeError("CUDA error: an illegal memory access was encountered")))
    monkeypatch.setattr(devices, "_is_cuda_context_broken", lambda: True)

    with pytest.raises(DeviceLost):
        run_jobs()
    assert endings(rows) == [Status.QUEUED] * 3
    with pytest.raises(DeviceLost):
        run_jobs()
    run_jobs()

    assert endings(rows) == ["done", DeviceLost.code, "done"]
