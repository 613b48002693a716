"""Jobs whose result is one `Answer`: asking for it, waiting for it, and the base of their handlers."""

import gzip
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from inference.errors import HeatmapError, InferenceFailed, InvalidInput, ModelUnavailable, Unsupported
from inference.format.parts import FORMAT_VERSION, pack, unpack
from inference.format.trace import Trace
from inference.plan import plan
from inference.questions import Question
from inference.requests import NO_CACHE, CacheScope, Request, Sample, SweepProgress
from inference.studies.divergence import DivergenceWork
from inference.studies.means import Mean
from inference.studies.neuron import NeuronSearch
from traces.conf import site_limits
from traces.errors import TooManyWaiters
from traces.jobs.costs import Specs, cost_of
from traces.jobs.heartbeat import worker_available
from traces.jobs.kinds import Handler
from traces.jobs.queue import add_job
from traces.jobs.retry import error_columns
from traces.jobs.runner import Run
from traces.jobs.waiting import polls, waiting_place
from traces.models import Answer, Job, Priority, Stage

if TYPE_CHECKING:
    from inference.loading import ModelPool
    from inference.network.model import CancelCheck
    from traces.jobs.local_runner import LocalRunner

Work = Question | Request | Mean | DivergenceWork | NeuronSearch
AnyWork = TypeVar("AnyWork")

# A sweep is dropped when nobody has asked for it for this long.
SWEEP_PATIENCE = timedelta(seconds=60)
# Long enough for all who wait to hear of it. After that, asking again tries again.
FAILURE_LIFETIME = timedelta(seconds=30)
PROGRESS_SECONDS = 0.25
# A sweep runs its base pass again after each pause, so a shorter turn would be mostly that.
SHORTEST_TURN_SECONDS = 0.5
# What a `Payload` and a `SweepProgress` both hold.
RESULTS = ("measured", "answered", "sums", "samples")

ERROR_TYPES: dict[str, type[HeatmapError]] = {
    InvalidInput.code: InvalidInput,
    "prompt_too_long": InvalidInput,
    "pattern_too_slow": InvalidInput,
    "result_too_large": InvalidInput,
    "sweep_too_large": InvalidInput,
    ModelUnavailable.code: ModelUnavailable,
    Unsupported.code: Unsupported,
    "no_cases": Unsupported,
}


class Payload(msgspec.Struct, Generic[AnyWork], frozen=True):
    work: AnyWork
    # What a sweep measured before it paused; see `SweepProgress`.
    measured: dict[int, float] = {}
    answered: int = 0
    sums: dict[str, Any] = {}
    scope: CacheScope = NO_CACHE
    samples: dict[int, Sample] = {}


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


class AnswerHandler(Handler):
    """A subclass has a `Payload` of its own work, and computes it. A sweep takes turns with traces."""

    stage_table = Answer

    def compute(
        self,
        work: Any,
        pool: "ModelPool",
        checkpoint: "CancelCheck",
        progress: SweepProgress,
        scope: CacheScope,
    ) -> object:
        raise NotImplementedError

    def run_locally(self, run: Run, runner: "LocalRunner") -> None:
        payload = self.payload(run.job)
        runner.load(run)
        run.start_clock()
        checkpoint = runner.checkpoint(run, cost_of(payload.work, runner.specs()), run.check)
        progress = sweep_progress(run, payload)
        result = self.compute(payload.work, runner.pool, checkpoint, progress, payload.scope)
        self.finish(run, payload.work, result)

    def finish(self, run: Run, work: Work, result: object) -> None:
        run.lap("generate")
        run.finish(partial(_store, run.job, _pack_result(result, work)))
        run.lap("store")

    def interruption_cost(self, job: Job, specs: Specs) -> float:
        """A sweep interrupts nothing, as it is many passes."""
        work = self.payload(job).work
        return cost_of(work, specs) if isinstance(work, Request) or not work.is_sweep else math.inf

    def tokens_held(self, job: Job, specs: Specs) -> int:
        work = self.payload(job).work
        if isinstance(work, Request):
            # The job will meet the same error, and fail with it before it holds anything.
            with suppress(Exception):
                planned = plan(work, specs[job.model], site_limits())
                return len(planned.prompt_ids) + planned.params.max_new_tokens
            return 0
        # A sweep also holds a batch that goes on from its text.
        return max((len(one.ids) for one in work.sequences), default=0) * (1 + work.is_sweep)

    def on_requeue(self, job: Job) -> bool:
        return Answer.objects.filter(job=job).update(stage=Stage.QUEUED) > 0

    def on_failure(self, job: Job, error: HeatmapError) -> None:
        expires_at = Coalesce("expires_at", Now() + FAILURE_LIFETIME)
        Answer.objects.filter(job=job).update(stage="", expires_at=expires_at, **error_columns(error))


def ask(
    kind: str,
    cached: QuerySet[Answer],
    answer_type: Any,
    make: Callable[[], tuple[Answer, Question | Mean | DivergenceWork | NeuronSearch]],
    *,
    client: str,
    admit: Callable[[], None],
    wait: float,
    scope: CacheScope = NO_CACHE,
) -> Ready | Pending:
    """The cached answer, or else a job for it, unless one is under way.

    Only a new job calls `make`, for its unsaved answer and its work, and then `admit`, which runs in the
    job's transaction and raises to refuse it. A job's failure is raised here for a short while; after that
    the question is tried again. With a worker up and a place to wait in, the answer has `wait` seconds.
    """
    answer = stale = cached.first()
    if answer is None or (answer.expires_at is not None and answer.expires_at < timezone.now()):
        answer, work = make()
        # What a server is paid for goes on, although nobody waits for it.
        answer.expires_at = _sweep_expiry() if work.is_sweep and not answer.is_served else None
        # If someone asked the same at the same moment, their job will do.
        with suppress(IntegrityError), transaction.atomic():
            admit()
            if stale is not None:
                answer.paid_samples = cached.values_list("paid_samples", flat=True).first()
                stale.delete()
            queue_answer(kind, answer, work, client, scope)
    if ready := read_answer(answer, answer_type):
        return ready
    if answer.expires_at is not None and answer.expires_at < _sweep_expiry() - SWEEP_PATIENCE / 6:
        cached.filter(blob=None, error_code="").update(expires_at=_sweep_expiry())
    is_served = worker_available(*Job.objects.filter(answer__in=cached).models_needed())
    with suppress(TooManyWaiters), waiting_place():
        for _ in polls(wait if is_served else 0):
            answer = cached.first() or answer
            if ready := read_answer(answer, answer_type):
                return ready
    return Pending(answer.stage, is_served, answer.progress)


def queue_answer(kind: str, answer: Answer, work: Work, client: str, scope: CacheScope = NO_CACHE) -> None:
    model, *others = models_of(work)
    answer.stage = Stage.QUEUED
    answer.save()
    models = {"model": model, "second_model": "".join(others)}
    payload = Payload(work, scope=scope)
    add_job(kind, payload, client=client, priority=Priority.WAITED_FOR, answer=answer, **models)


def read_answer(answer: Answer, answer_type: Any) -> Ready | None:
    """The result, or None while its job lasts. A failure is raised as the kind of error that it was."""
    if answer.error_code:
        raise ERROR_TYPES.get(answer.error_code, InferenceFailed)(
            answer.error_message, code=answer.error_code
        )
    return None if answer.blob is None else Ready(bytes(answer.blob), answer_type, answer.version)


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


def sweep_progress(run: Run, payload: Payload[Any], *, is_paid: bool = False) -> SweepProgress:
    """Shows the share that is done, and pauses the sweep when other jobs wait.

    Samples that are paid for are stored as they come, so that none is paid for twice.
    """
    started = shown = checked = time.monotonic()

    def showing(share: float) -> Callable[[], object]:
        return partial(Answer.objects.filter(job=run.job).update, progress=share)

    def so_far() -> bytes | None:
        results = {name: getattr(progress, name) for name in RESULTS}
        return run.handler.pack(msgspec.structs.replace(payload, **results))

    def show(share: float) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown >= PROGRESS_SECONDS:
            shown = now
            run.save(showing(share))

    def after_batch(share: float) -> None:
        nonlocal checked
        if is_paid:
            packed = msgspec.json.encode(progress.samples)
            run.save(partial(Answer.objects.filter(job=run.job).update, paid_samples=packed))
        if (now := time.monotonic()) - checked < PROGRESS_SECONDS:
            return
        checked = now
        if now - started >= SHORTEST_TURN_SECONDS and run.should_pause(Priority.TRACE):
            # From now on it takes turns with traces, and is behind those that are waiting.
            run.pause(showing(share), payload=so_far(), priority=Priority.TRACE, turn=timezone.now())
        run.save(showing(share))

    results = {name: getattr(payload, name) for name in RESULTS}
    progress = SweepProgress(on_batch=after_batch, on_step=show, **results)
    return progress


def _pack_result(result: Any, work: Work) -> bytes:
    kind = result_type(work)
    return gzip.compress(result, compresslevel=1, mtime=0) if kind is bytes else pack(result, kind)


def _store(job: Job, blob: bytes) -> None:
    answer = Answer.objects.filter(job=job)
    answer.update(blob=blob, version=FORMAT_VERSION, stage="", paid_samples=None)
    # A cached answer no longer expires, as its sweep could.
    answer.exclude(key="").update(expires_at=None)
