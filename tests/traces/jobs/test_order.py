from hypothesis import given
from hypothesis import strategies as st

from tests.support.servers import wait_until
from traces.jobs.lease import Lease
from traces.models import Job, Priority, Status
from traces.trace import queue
from traces.trace.queue import queue_position


def claim(serves=("pythia-70m",)):
    return Lease.claim("worker", serves, loaded=serves)


def test_a_newcomers_first_job_goes_ahead_of_anothers_backlog(enqueue):
    backlog = [enqueue(client="ann") for _ in range(5)]
    claim()
    newcomer = enqueue(client="bob")

    assert [queue_position(row) for row in (newcomer, *backlog[1:])] == [1, 2, 3, 4, 5]
    assert claim().trace_ids == {newcomer.pk}


def test_watchers_are_asked_to_pause_longer_the_more_jobs_there_are(enqueue, client):
    def asked_pause(row):
        return client.get(f"/api/traces/{row.pk}/steps/").json()["poll_seconds"]

    first = enqueue()
    assert asked_pause(first) == 0
    others = [enqueue() for _ in range(5)]
    claim()
    assert asked_pause(first) == asked_pause(others[0]) == 0.5
    for _ in range(34):
        enqueue()
    assert asked_pause(others[0]) == 3
    wait_until(lambda: asked_pause(first) == 3, 30, "the running trace's pause to follow", 0.1)
    queue.cancel(others[0])
    assert asked_pause(others[0]) is None


def test_clients_take_turns_and_each_keeps_its_own_order(enqueue):
    @given(st.lists(st.sampled_from(["ann", "bob", "cy"]), min_size=1, max_size=8))
    def check(clients):
        rounds = {enqueue(client=client).pk: clients[:i].count(client) for i, client in enumerate(clients)}
        served = [rounds[pk] for _ in clients for pk in claim().trace_ids]
        Job.objects.all().delete()
        assert served == sorted(served)

    check()


def test_short_jobs_run_first_then_traces_examples_and_studies(enqueue):
    study, example, trace, short = (enqueue(priority=priority) for priority in reversed(Priority))

    assert [claim().trace_ids for _ in range(4)] == [{short.pk}, {trace.pk}, {example.pk}, {study.pk}]


def test_a_worker_takes_only_jobs_for_its_own_models(enqueue):
    other, own = enqueue(model="gpt2"), enqueue()

    assert claim().trace_ids == {own.pk}
    assert claim() is None
    assert claim(["gpt2"]).trace_ids == {other.pk}


def test_a_job_on_two_models_waits_for_a_worker_that_serves_both(enqueue):
    enqueue()
    Job.objects.update(second_model="gpt2")

    assert claim() is None
    assert claim(["pythia-70m", "gpt2"]) is not None


def test_cancelling_a_waiting_trace_frees_its_place(enqueue):
    first, second = enqueue(), enqueue()

    queue.cancel(first)

    assert (first.status, queue_position(first)) == (Status.CANCELLED, None)
    assert queue_position(second) == 1


def test_cancelling_or_deleting_part_of_a_waiting_batch_leaves_the_rest(enqueue):
    cancelled, deleted, kept = enqueue(count=3)

    queue.cancel(cancelled)
    queue.remove(deleted)

    assert claim().trace_ids == {kept.pk}
