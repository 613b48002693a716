"""Questions about a stored trace or study: each is computed once, and its answer kept."""

import gzip
import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.db.models.functions import Length
from django.utils import timezone

from inference.errors import HeatmapError, InferenceFailed, InvalidInput, ModelUnavailable, Unsupported
from inference.format.parts import FORMAT_VERSION, pack, unpack, unpacked_size
from inference.format.trace import Trace
from inference.questions import ENTRIES, Question
from inference.requests import Request
from inference.studies.means import Mean, MeanQuery
from traces.errors import TooManyWaiters
from traces.jobs.heartbeat import worker_available
from traces.jobs.queue import add_job
from traces.jobs.waiting import polls, waiting_place
from traces.models import Answer, Job, Priority, Stage, Study, TraceRow

Work = Question | Request | Mean

# A sweep is dropped when nobody has asked for it for this long.
SWEEP_PATIENCE = timedelta(seconds=60)

ERROR_TYPES: dict[str, type[HeatmapError]] = {
    InvalidInput.code: InvalidInput,
    "prompt_too_long": InvalidInput,
    "result_too_large": InvalidInput,
    "sweep_too_large": InvalidInput,
    ModelUnavailable.code: ModelUnavailable,
    Unsupported.code: Unsupported,
}


class Payload(msgspec.Struct, frozen=True):
    """What a job that makes no stored trace is to do. It has a question, a request or a mean."""

    question: Question | None = None
    request: Request | None = None
    mean: Mean | None = None
    # What a sweep's earlier slices measured; see `SweepProgress`.
    measured: dict[int, float] = {}
    answered: int = 0
    sums: dict[str, Any] = {}

    @property
    def work(self) -> Work:
        work = self.question or self.request or self.mean
        assert work is not None, "A payload holds a question, a request or a mean."
        return work


@dataclass(frozen=True)
class Ready:
    """`blob` is gzipped JSON that can be sent as it is, or a gzipped file for a question about bytes."""

    blob: bytes
    kind: Any
    version: int

    @property
    def value(self) -> Any:
        return (
            gzip.decompress(self.blob) if self.kind is bytes else unpack(self.blob, self.kind, self.version)
        )


@dataclass(frozen=True)
class Pending:
    stage: str
    worker_available: bool
    progress: float = 0.0


def ask(
    row: TraceRow,
    question: Question,
    *,
    client: str,
    second: TraceRow | None = None,
    admit: Callable[[], None] = lambda: None,
    wait: float = 0,
) -> Ready | Pending:
    """The kept answer, or else a job for it, unless one is under way.

    `admit` is called only before a new job, in its transaction, and raises to refuse it. A job's
    failure is raised here for a short while; after that the question is tried again. With a worker
    up and a place to wait in, the answer is given up to `wait` seconds to come.
    """
    kept = Answer.objects.filter(trace=row, key=_key(question, second)).defer("question")
    answer = kept.first()
    if answer is None or _has_expired(answer):
        answer = _start(_new_answer(row, question, second), answer, question, client, admit)
    return _outcome(kept, answer, question.answer_type, models_of(question), wait)


def ask_about_study(
    study: Study,
    query: MeanQuery,
    make_mean: Callable[[], Mean],
    *,
    client: str,
    admit: Callable[[], None],
    wait: float = 0,
) -> Ready | Pending:
    """As `ask`. `make_mean` tokenizes the cases, so it is called only for a new job."""
    key = hashlib.sha256(msgspec.json.encode([query.route, query])).hexdigest()
    kept = Answer.objects.filter(study=study, key=key)
    answer = kept.first()
    if answer is None or _has_expired(answer):
        answer = _start(Answer(study=study, key=key), answer, make_mean(), client, admit)
    aliases = list(Job.objects.filter(answer=answer.pk).values_list("model", flat=True)) if answer.pk else []
    return _outcome(kept, answer, query.answer_type, aliases, wait)


def _has_expired(answer: Answer) -> bool:
    return answer.expires_at is not None and answer.expires_at < timezone.now()


def _start(
    answer: Answer, stale: Answer | None, work: Question | Mean, client: str, admit: Callable[[], None]
) -> Answer:
    answer.expires_at = _sweep_expiry() if work.is_sweep else None
    # If someone asked the same at the same moment, their job will do.
    with suppress(IntegrityError), transaction.atomic():
        admit()
        if stale is not None:
            stale.delete()
        queue_answer(answer, work, client)
    return answer


def _outcome(
    kept: QuerySet[Answer], answer: Answer, kind: Any, aliases: list[str], wait: float
) -> Ready | Pending:
    if ready := _read(answer, kind):
        return ready
    if answer.expires_at is not None and answer.expires_at < _sweep_expiry() - SWEEP_PATIENCE / 6:
        kept.filter(blob=None, error_code="").update(expires_at=_sweep_expiry())
    is_served = worker_available(*aliases)
    with suppress(TooManyWaiters), waiting_place():
        for _ in polls(wait if is_served else 0):
            answer = kept.first() or answer
            if ready := _read(answer, kind):
                return ready
    return Pending(answer.stage, is_served, answer.progress)


def abandon(row: TraceRow, question: Question, *, client: str, second: TraceRow | None = None) -> None:
    """Drop a question's job, if it is unfinished and this client started it."""
    with transaction.atomic():
        own = Job.objects.filter(client=client, answer__trace=row, answer__key=_key(question, second))
        # The job is locked first, as the worker does, so that the two cannot deadlock.
        if job := own.select_for_update(of=["self"]).first():
            Answer.objects.filter(job=job).delete()


def kept_answers(
    row: TraceRow, max_bytes: float = math.inf, max_count: int | None = None
) -> list[tuple[Question, Ready]]:
    """The answers to export with a trace, smallest first, as many as fit in `max_bytes` when unpacked.

    None is unpacked, and they are read one at a time, so those left out take no memory.
    """
    kept: list[tuple[Question, Ready]] = []
    answers = row.answers.filter(second_trace=None, blob__isnull=False)
    for pk, packed_size in answers.order_by(Length("blob"), "pk").values_list("pk", Length("blob")):
        if packed_size > max_bytes or len(kept) == max_count:
            break
        if (answer := answers.filter(pk=pk).first()) is None:
            continue
        question, blob = unpack(bytes(answer.question), Question, answer.version), bytes(answer.blob or b"")
        if ENTRIES[type(question)].exported and (size := unpacked_size(blob)) <= max_bytes:
            max_bytes -= size
            kept.append((question, Ready(blob, question.answer_type, answer.version)))
    return kept


def keep_answer(row: TraceRow, question: Question, blob: bytes) -> None:
    """Store an answer that was computed elsewhere and packed by `pack_result`."""
    answer = _new_answer(row, question, None)
    answer.blob, answer.version, answer.is_imported = blob, FORMAT_VERSION, True
    Answer.objects.bulk_create([answer], ignore_conflicts=True)


def queue_answer(answer: Answer, work: Work, client: str) -> None:
    model, *others = models_of(work)
    match work:
        case Request():
            payload = Payload(request=work)
        case Mean():
            payload = Payload(mean=work)
        case _:
            payload = Payload(question=work)
    answer.stage = Stage.QUEUED
    answer.save()
    add_job(
        model=model,
        second_model="".join(others),
        client=client,
        priority=Priority.WAITED_FOR,
        answer=answer,
        payload=pack(payload, Payload),
    )


def read_answer(answer: Answer, work: Work) -> Ready | None:
    """The result, or None while its job lasts. A failure is raised as the kind of error that it was."""
    return _read(answer, result_type(work))


def _read(answer: Answer, kind: Any) -> Ready | None:
    if answer.error_code:
        raise ERROR_TYPES.get(answer.error_code, InferenceFailed)(
            answer.error_message, code=answer.error_code
        )
    return None if answer.blob is None else Ready(bytes(answer.blob), kind, answer.version)


def pack_result(result: Any, work: Work) -> bytes:
    kind = result_type(work)
    return gzip.compress(result, compresslevel=1, mtime=0) if kind is bytes else pack(result, kind)


def result_type(work: Work) -> Any:
    return Trace if isinstance(work, Request) else work.answer_type


def models_of(work: Work) -> list[str]:
    if isinstance(work, Request):
        if work.params.model is None:
            raise ValueError("A request must name its model before it is queued.")
        return [work.params.model]
    return list(dict.fromkeys(sequence.model for sequence in work.sequences))


def _sweep_expiry() -> datetime:
    return timezone.now() + SWEEP_PATIENCE


def _new_answer(row: TraceRow, question: Question, second: TraceRow | None) -> Answer:
    return Answer(
        trace=row, second_trace=second, question=pack(question, Question), key=_key(question, second)
    )


def _key(question: Question, second: TraceRow | None) -> str:
    return hashlib.sha256(msgspec.json.encode([question, second and second.pk])).hexdigest()
