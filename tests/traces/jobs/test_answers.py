import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from django.db import connection
from django.utils import timezone

from inference.errors import InvalidInput, ModelUnavailable
from inference.params import Params
from inference.questions import AttentionQuestion, Sequence, SidecarQuestion
from inference.requests import Request
from tests.support.servers import wait_until
from traces.errors import NotReady, TooManyWaiters
from traces.jobs import answer_cache
from traces.jobs.answer_cache import cache_answer, cached_answers
from traces.jobs.answers import Pending, Ready, queue_answer
from traces.jobs.cleanup import clean_up
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.synchronous import Abandoned, TimedOut, run_and_wait
from traces.models import Answer, Job, Part, TraceRow
from traces.trace import queue

SEQUENCE = Sequence("pythia-70m", [510, 5798, 2206])
QUESTION = AttentionQuestion(SEQUENCE, layer=1, head=2)


@pytest.fixture
def row(db):
    return TraceRow.objects.create()


def is_nothing_kept():
    return not any(table.objects.exists() for table in (Job, Answer, Part, TraceRow))


def test_a_question_is_queued_and_charged_once_and_then_kept(row, run_jobs):
    charges = []

    def ask():
        return answer_cache.ask(row, QUESTION, client="ann", admit=lambda: charges.append(1))

    assert ask() == ask() == Pending("queued", worker_available=False)
    run_jobs()

    assert ask().value.tokens == ["The", " cat", " sat"]
    assert (len(charges), Job.objects.count()) == (1, 0)
    queue.remove(row)
    assert is_nothing_kept()


def test_kept_answers_can_be_listed_and_given_to_another_trace(row, run_jobs):
    answer_cache.ask(row, QUESTION, client="ann")
    assert cached_answers(row) == []
    run_jobs()
    ((question, ready),) = cached_answers(row)

    copy = TraceRow.objects.create()
    cache_answer(copy, question, ready.blob)

    assert answer_cache.ask(copy, QUESTION, client="bob") == ready


def test_a_quick_answer_comes_in_the_same_call(background_worker, row):
    assert isinstance(answer_cache.ask(row, QUESTION, client="ann", wait=120), Ready)


def test_a_file_comes_back_as_its_bytes(row, run_jobs):
    question = SidecarQuestion(SEQUENCE, step=0, position=2, layers=[0])
    answer_cache.ask(row, question, client="ann")
    run_jobs()

    assert np.load(io.BytesIO(answer_cache.ask(row, question, client="ann").value)).files


def test_a_failed_question_says_why_and_can_be_asked_again_later(row, run_jobs):
    question = AttentionQuestion(Sequence("pythia-70m", [510], revision="withdrawn"), layer=0, head=0)
    answer_cache.ask(row, question, client="ann")
    run_jobs()

    with pytest.raises(ModelUnavailable, match="withdrawn"):
        answer_cache.ask(row, question, client="ann")
    Answer.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert isinstance(answer_cache.ask(row, question, client="ann"), Pending)
    assert Job.objects.count() == 1


def test_a_waiting_call_gets_its_result_or_its_error_and_leaves_nothing(background_worker):
    request = Request(Params("The cat", model="pythia-70m", max_new_tokens=3, probes=(), seed=1))

    assert len(run_and_wait("synchronous_trace", request, client="ann", timeout=120).steps) == 3
    assert len(run_and_wait("question", QUESTION, client="ann").matrix) == 3
    with pytest.raises(InvalidInput, match="layer must be between 0 and 5"):
        run_and_wait("question", AttentionQuestion(SEQUENCE, layer=9, head=0), client="ann")
    assert is_nothing_kept()


@pytest.mark.parametrize(
    ("heartbeat", "is_gone", "error"),
    [
        (Heartbeat(["gpt2"]), False, NotReady),
        (Heartbeat(["pythia-70m"], loading="pythia-70m"), False, NotReady),
        (Heartbeat(["pythia-70m"]), False, TimedOut),
        (Heartbeat(["pythia-70m"]), True, Abandoned),
    ],
)
def test_a_call_that_gets_no_answer_says_why_and_leaves_nothing(db, heartbeat, is_gone, error):
    heartbeat.publish()

    with pytest.raises(error):
        run_and_wait("question", QUESTION, client="ann", timeout=0.05, is_abandoned=lambda: is_gone)
    assert is_nothing_kept()


def test_the_prompt_of_a_call_whose_web_process_died_is_removed(db):
    queue_answer("question", Answer(expires_at=timezone.now() - timedelta(seconds=1)), QUESTION, "ann")

    clean_up()

    assert is_nothing_kept()


def test_calls_past_the_cap_are_refused_at_once(transactional_db, settings):
    settings.HEATMAP_MAX_WAITERS = 2
    released = []

    def wait():
        try:
            run_and_wait("question", QUESTION, client="ann", is_abandoned=lambda: bool(released))
        finally:
            connection.close()

    with ThreadPoolExecutor() as threads:
        waiters = [threads.submit(wait) for _ in range(2)]
        wait_until(lambda: Job.objects.count() == 2)
        with pytest.raises(TooManyWaiters):
            run_and_wait("question", QUESTION, client="bob")
        released.append(True)

    assert [type(waiter.exception()) for waiter in waiters] == [Abandoned] * 2
    with pytest.raises(NotReady):
        run_and_wait("question", QUESTION, client="bob", timeout=0)
