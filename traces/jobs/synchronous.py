"""Synchronous jobs: a web request waits for the result, and nothing is stored afterwards."""

import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from inference.errors import HeatmapError
from traces.errors import NotReady
from traces.jobs.answers import Work, models_of, queue_answer, read_answer, result_type
from traces.jobs.cleanup import erase_deleted_rows
from traces.jobs.heartbeat import loading_stage, worker_available
from traces.jobs.waiting import polls, waiting_place
from traces.models import Answer, Job

# Lets the waiting request, not the watchdog, be the one to end a job that timed out.
EXPIRY_MARGIN = timedelta(seconds=2)
# A worker that is starting announces itself within this. After it, there is nobody to wait for.
NO_WORKER_SECONDS = 5


class TimedOut(HeatmapError):
    code = "timeout"


class Abandoned(HeatmapError):
    code = "client_gone"


def run_and_wait(
    kind: str,
    work: Work,
    *,
    client: str,
    timeout: float = 30,
    admit: Callable[[], None] = lambda: None,
    is_abandoned: Callable[[], bool] = lambda: False,
) -> Any:
    """The result of a job whose handler is an `AnswerHandler`. However it ends, the job is gone after.

    Call it outside any transaction. `admit` runs in the job's own, and raises to refuse it.
    """
    with waiting_place():
        answer = Answer(expires_at=timezone.now() + timedelta(seconds=timeout) + EXPIRY_MARGIN)
        with transaction.atomic():
            admit()
            queue_answer(kind, answer, work, client)
        try:
            return _wait(answer, work, timeout, is_abandoned)
        finally:
            with transaction.atomic():
                Job.objects.filter(answer=answer).delete()
                Answer.objects.filter(pk=answer.pk).delete()
            erase_deleted_rows()


def _wait(answer: Answer, work: Work, timeout: float, is_abandoned: Callable[[], bool]) -> Any:
    aliases = models_of(work)
    for waited in polls(timeout):
        answer = Answer.objects.filter(pk=answer.pk).first() or answer
        if ready := read_answer(answer, result_type(work)):
            return ready.value
        if is_abandoned():
            raise Abandoned("The client closed the connection.")
        if waited > NO_WORKER_SECONDS and not worker_available(*aliases):
            break
    if not worker_available(*aliases):
        raise NotReady(f"No worker is serving the model {aliases[0]}.")
    if loading_stage(aliases[0]):
        raise NotReady(f"The model {aliases[0]} is still being downloaded or loaded. Try again shortly.")
    raise TimedOut(f"There was no answer within {math.ceil(timeout)} seconds.")
