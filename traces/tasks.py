"""The only doorway to torch: runs claimed jobs through the engine. Only a worker imports this."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django import db
from django.conf import settings
from django.utils import timezone

from inference import engine
from inference.answers import answer
from inference.errors import HeatmapError, InferenceFailed
from inference.format.parts import FORMAT_VERSION, unpack
from inference.loading import ModelPool
from inference.network.model import LoadedModel
from inference.requests import Finished, Request
from traces.conf import site_catalog, site_limits
from traces.models import Answer, Job, Stage, Status, TraceRow
from traces.queue.answers import Payload, Work, models_of, pack_result
from traces.worker import endings
from traces.worker.attempt import Attempt, LostJob, drop_connection
from traces.worker.presence import Presence
from traces.worker.recorder import Recorder, Stopped
from traces.worker.stopwatch import Stopwatch

logger = logging.getLogger(__name__)


def site_pool() -> ModelPool:
    budget = settings.HEATMAP_MODEL_MEMORY_MB * 2**20 or None
    return ModelPool(
        site_catalog(), settings.HEATMAP_DEVICE, settings.HEATMAP_DTYPE, budget, settings.HEATMAP_TUNED
    )


class Runner:
    """Does one job at a time. No job's failure stops it."""

    def __init__(self, pool: ModelPool, presence: Presence) -> None:
        self.pool = pool
        self.presence = presence
        self.attempt: Attempt | None = None

    def preload(self, alias: str) -> None:
        try:
            self._load(alias)
        except Exception as error:
            logger.error("model not loaded", extra={"model": alias, "reason": _readable(error).message})

    def run_waiting_jobs(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        try:
            while not should_stop() and self.run_next_job():
                pass
        except db.Error:
            # Nothing is lost: the watchdog wakes this worker again, and a claimed job's lease lapses.
            drop_connection()
            logger.exception("database fault")

    def run_next_job(self) -> bool:
        attempt = Attempt.claim(self.presence.name, self.presence.serves, self.pool.loaded)
        if attempt is None:
            return False
        job, watch = attempt.job, Stopwatch()
        details = {
            "job": job.pk,
            "attempt": job.attempt,
            "model": job.model,
            "traces": len(attempt.trace_ids),
        }
        details["queued_ms"] = round((timezone.now() - job.created_at).total_seconds() * 1000)
        self.attempt = attempt
        try:
            outcome = (self._make_traces if job.payload is None else self._make_answer)(attempt, watch)
        except LostJob:
            outcome = "abandoned"
        finally:
            self.attempt = None
        self.presence.outcomes[outcome] += 1
        self.presence.busy_seconds += watch.elapsed
        timings = watch.report(writing=attempt.seconds_writing)
        logger.info("job ended", extra={**details, "outcome": outcome, **timings})
        return True

    def _make_traces(self, attempt: Attempt, watch: Stopwatch) -> str:
        recorder = Recorder(attempt)
        try:
            model = self._load(attempt.job.model, attempt)
            attempt.start_clock()
            watch.lap("load")
            events = engine.run(
                model,
                recorder.requests,
                site_limits(),
                checkpoint=recorder.check_cancelled,
                is_stopped=recorder.is_stopped,
            )
            for event in events:
                watch.lap("probes" if isinstance(event, Finished) else "generate")
                recorder.record(event)
                watch.lap("store")
        except LostJob:
            raise
        except Stopped:
            recorder.close()
        except Exception as error:
            recorder.close(_readable(error))
        else:
            recorder.close()
        statuses = set(recorder.statuses.values())
        return next((status for status in (Status.FAILED, Status.DONE) if status in statuses), "cancelled")

    def _make_answer(self, attempt: Attempt, watch: Stopwatch) -> str:
        def check_cancelled() -> None:
            if attempt.is_lost:
                raise LostJob
            if attempt.is_overdue:
                raise endings.time_limit_error()

        try:
            payload = unpack(bytes(attempt.job.payload or b""), Payload)
            work = payload.question or payload.request
            for alias in models_of(work):
                self._load(alias, attempt)
            attempt.start_clock()
            watch.lap("load")
            result = self._work_out(work, check_cancelled)
            watch.lap("generate")
            attempt.write(partial(_store_answer, attempt.job, pack_result(result, work)))
            watch.lap("store")
        except LostJob:
            raise
        except Exception as error:
            attempt.write(partial(endings.fail, attempt.job, _readable(error)))
            return Status.FAILED
        return Status.DONE

    def _work_out(self, work: Work, check_cancelled: Callable[[], None]) -> object:
        if isinstance(work, Request):
            events = engine.run(
                self.pool.get(work.params.model), [work], site_limits(), checkpoint=check_cancelled
            )
            (trace,) = (event.trace for event in events if isinstance(event, Finished))
            return trace
        return answer(work, self.pool, site_limits(), checkpoint=check_cancelled)

    def _load(self, alias: str, attempt: Attempt | None = None) -> LoadedModel:
        presence = self.presence
        if alias in self.pool.loaded and alias in presence.loaded:
            return self.pool.get(alias)
        presence.loading = alias
        presence.publish()
        try:
            model = self.pool.get(alias, on_stage=partial(_show_stage, attempt))
        except Exception as error:
            presence.load_failures[alias] = _readable(error, log=False).message
            raise
        else:
            presence.load_failures.pop(alias, None)
            presence.ever_loaded |= {alias}
        finally:
            presence.loading, presence.loaded = "", list(self.pool.loaded)
            presence.publish()
        logger.info("model loaded", extra={"model": alias, "device": model.device, "tuning": model.tuning})
        _show_stage(attempt, Stage.GENERATING)
        return model


def _show_stage(attempt: Attempt | None, stage: str) -> None:
    # A download or a load goes on although its job is gone, since the next one will want it.
    if attempt is not None:
        with suppress(LostJob):
            attempt.write(partial(_store_stage, attempt.job, stage))


def _store_stage(job: Job, stage: str) -> None:
    TraceRow.objects.unfinished().filter(job=job).update(stage=stage)
    Answer.objects.filter(job=job).update(stage=stage)


def _store_answer(job: Job, blob: bytes) -> None:
    Answer.objects.filter(job=job).update(blob=blob, version=FORMAT_VERSION, stage="")
    Job.objects.filter(pk=job.pk).delete()


def _readable(error: Exception, *, log: bool = True) -> HeatmapError:
    """What a user is told. An unforeseen error's own text may hold paths, so only its type is given."""
    if isinstance(error, HeatmapError):
        return error
    if log:
        logger.error("unforeseen error", exc_info=error)
    return InferenceFailed(f"The model failed with {type(error).__name__}. The site's log has the place.")
