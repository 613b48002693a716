"""Runs claimed jobs through the engine. It imports torch, so only a worker imports it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from django import db
from django.conf import settings

from inference import engine
from inference.answers import answer
from inference.errors import DeviceLost, HeatmapError, InferenceFailed
from inference.format.parts import FORMAT_VERSION, unpack
from inference.loading import ModelPool, fetch_model
from inference.network.interruption import interrupted
from inference.network.model import CancelCheck, LoadedModel
from inference.requests import Finished, Request, SweepProgress
from inference.studies.averaging import average
from inference.studies.means import Mean
from inference.studies.running import run_rows
from traces.conf import site_catalog, site_limits
from traces.jobs import retry
from traces.jobs.answers import Payload, Work, models_of, pack_result
from traces.jobs.downloads import Downloads
from traces.jobs.heartbeat import Presence
from traces.jobs.interruptions import Interruptions, Specs, cost_of, costliest_job
from traces.jobs.lease import Attempt, LostJob, drop_connection
from traces.jobs.report import Report
from traces.jobs.slices import Slice, SliceOver
from traces.jobs.stages import show_downloads, show_stage
from traces.models import Answer, Job, Priority, Stage, Status
from traces.studies.job import StudySlice
from traces.trace.batching import gather_batch
from traces.trace.recorder import Recorder, Stopped

logger = logging.getLogger(__name__)

DOWNLOAD_POLL_SECONDS = 0.1
ABANDONED, RETRIED, PAUSED = "abandoned", "retried", "paused"


def site_pool() -> ModelPool:
    budget = settings.HEATMAP_MODEL_MEMORY_MB * 2**20 or None
    return ModelPool(
        site_catalog(), settings.HEATMAP_DEVICE, settings.HEATMAP_DTYPE, budget, settings.HEATMAP_TUNED
    )


class Runner:
    """Runs one job, or one batch of traces, at a time. Of all failures only `DeviceLost` stops it."""

    def __init__(self, pool: ModelPool, presence: Presence) -> None:
        self.pool = pool
        self.presence = presence
        # The last one is running, and has interrupted the others. The watchdog's thread reads this too.
        self.attempts: tuple[Attempt, ...] = ()
        self._downloads = Downloads(pool.catalog, fetch_model)
        self._preloading: set[str] = set()

    def preload(self, alias: str, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Load a model that no job needs yet. While it downloads, jobs for other models run."""
        self._preloading = {alias}
        while alias in self._update_downloads(self._preloading):
            if should_stop():
                return
            self._tolerating_database_faults(partial(self.run_next_job, should_stop))
        self._preloading = set()
        try:
            self._load(alias)
        except DeviceLost:
            raise
        except Exception as error:
            logger.error("model not loaded", extra={"model": alias, "reason": _readable(error).message})

    def run_waiting_jobs(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        while not should_stop() and self._tolerating_database_faults(partial(self.run_next_job, should_stop)):
            pass

    def _tolerating_database_faults(self, step: Callable[[], bool]) -> bool:
        try:
            return step()
        except db.Error:
            # Nothing is lost: an idle worker looks again, and a claimed job's lease lapses.
            drop_connection()
            logger.exception("database fault")
            time.sleep(1)
            return False

    def run_next_job(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether there may be more to do: a job ran, or a download is under way."""
        wanted = Job.objects.waiting().for_models(self.presence.serves).models_needed()
        downloading = self._update_downloads(wanted | self._preloading)
        show_downloads(wanted.intersection(downloading))
        ready = wanted.difference(downloading)
        attempt = Attempt.claim(self.presence.name, ready, self.pool.loaded) if ready else None
        if attempt is None:
            time.sleep(DOWNLOAD_POLL_SECONDS if downloading else 0)
            return bool(downloading)
        started = time.monotonic()
        try:
            self._run(attempt, should_stop)
        finally:
            self.presence.busy_seconds += time.monotonic() - started
        return True

    def _run(self, attempt: Attempt, should_stop: Callable[[], bool]) -> None:
        self.attempts += (attempt,)
        try:
            if attempt.job.study_id is not None:
                self._make_rows(attempt, attempt.job, should_stop)
            elif attempt.job.payload is None:
                self._make_traces(attempt, should_stop)
            else:
                self._make_answer(attempt, attempt.job, should_stop)
        except DeviceLost as error:
            # Any of the jobs may have caused it, or none. Each has its retry, in a new process.
            with suppress(LostJob):
                attempt.write_each(partial(retry.retry_or_fail, error=error))
            raise
        finally:
            self.attempts = self.attempts[:-1]

    def _checkpoint(
        self, attempt: Attempt, cost: int, check_cancelled: CancelCheck, should_stop: Callable[[], bool]
    ) -> CancelCheck:
        """What the engine calls between tokens and layers: it ends the work, or lets shorter jobs in."""
        interruptions = Interruptions(attempt, cost, self._specs, partial(self._interrupt, should_stop))

        def checkpoint() -> None:
            check_cancelled()
            interruptions.allow()

        return checkpoint

    def _interrupt(self, should_stop: Callable[[], bool], job_id: int, most_cost: int) -> bool:
        loaded = self.pool.loaded
        attempt = None if should_stop() else Attempt.claim(self.presence.name, loaded, loaded, job_id)
        if attempt is None:
            return False
        attempt.most_cost = most_cost
        # If the device is lost, the interrupted work finds that out with its next operation.
        with interrupted(), suppress(DeviceLost):
            self._run(attempt, should_stop)
        return True

    def _specs(self) -> Specs:
        return {alias: self.pool.get(alias).spec for alias in self.pool.loaded}

    def _update_downloads(self, wanted: set[str]) -> list[str]:
        downloading = self._downloads.update(wanted.difference(self.pool.loaded))
        if downloading != self.presence.downloading:
            self.presence.downloading = downloading
            self.presence.publish()
        return downloading

    def _make_traces(self, attempt: Attempt, should_stop: Callable[[], bool]) -> None:
        report, recorder, otherwise = Report(), None, ABANDONED
        try:
            model = self._load(attempt.job.model, partial(show_stage, attempt, attempt.job))
            report.lap("load")
            requests = gather_batch(attempt, model.spec)
            recorder = Recorder(attempt, requests)
            self._run_batch(
                model, recorder, costliest_job(attempt, requests, self._specs()), report, should_stop
            )
        except LostJob:
            pass
        except (DeviceLost, db.Error):
            raise
        except Exception as error:
            with suppress(LostJob):
                otherwise = _end_failed_batch(attempt, recorder, _readable(error))
        finally:
            outcomes = recorder.outcomes if recorder else {}
            for job in attempt.jobs.values():
                if job.payload is None:
                    self._log(report, attempt, job, outcomes.get(job.pk, otherwise))

    def _run_batch(
        self,
        model: LoadedModel,
        recorder: Recorder,
        cost: int,
        report: Report,
        should_stop: Callable[[], bool],
    ) -> None:
        attempt = recorder.attempt
        attempt.start_clock(attempt.job)
        events = engine.run(
            model,
            recorder.requests,
            site_limits(),
            checkpoint=self._checkpoint(attempt, cost, recorder.check_cancelled, should_stop),
            is_stopped=recorder.is_stopped,
            on_failure=recorder.fail,
            probe_early=True,
        )
        with suppress(Stopped):
            for event in events:
                report.lap("probes" if isinstance(event, Finished) else "generate")
                recorder.record(event)
                report.lap("store")
                if isinstance(event, Finished) and recorder.unfinished and len(self.attempts) == 1:
                    self._answer_waiting_questions(attempt, should_stop)
                    recorder.charge(set())
                    report.lap("questions")
        recorder.close()

    def _answer_waiting_questions(self, attempt: Attempt, should_stop: Callable[[], bool]) -> None:
        """Between two traces of a batch, so that a question does not wait for all of them."""
        questions = Job.objects.filter(priority=Priority.WAITED_FOR).exclude(payload=None)
        while not should_stop() and (taken := attempt.take(questions.for_models(self.pool.loaded), most=1)):
            self._make_answer(attempt, taken[0], should_stop)

    def _make_answer(self, attempt: Attempt, job: Job, should_stop: Callable[[], bool]) -> None:
        with self._running(attempt, job) as report:
            payload = unpack(bytes(job.payload or b""), Payload)
            work = payload.work
            for alias in models_of(work):
                self._load(alias, partial(show_stage, attempt, job))
            attempt.start_clock(job)
            report.lap("load")
            progress = Slice(attempt, job, payload, self.presence.serves).progress
            cost = cost_of(work, self._specs())
            checkpoint = self._checkpoint(attempt, cost, partial(attempt.check, job), should_stop)
            result = self._work_out(work, checkpoint, progress)
            report.lap("generate")
            attempt.write_one(job, partial(_store_answer, pack_result(result, work)))
            report.lap("store")

    def _make_rows(self, attempt: Attempt, job: Job, should_stop: Callable[[], bool]) -> None:
        with self._running(attempt, job) as report:
            model = self._load(job.model)
            report.lap("load")
            measure = partial(run_rows, model, limits=site_limits(), checkpoint=partial(attempt.check, job))
            StudySlice(attempt, job, self.presence.serves, should_stop).run(measure)
            report.lap("generate")

    @contextmanager
    def _running(self, attempt: Attempt, job: Job) -> Iterator[Report]:
        """For a job that makes no stored trace: an error fails it, and its outcome is logged."""
        report, outcome = Report(), ABANDONED
        try:
            yield report
            outcome = Status.DONE
        except SliceOver:
            outcome = PAUSED
        except LostJob:
            pass
        except (DeviceLost, db.Error):
            raise
        except Exception as error:
            with suppress(LostJob):
                attempt.write_one(job, partial(retry.fail, error=_readable(error)))
                outcome = Status.FAILED
        finally:
            self._log(report, attempt, job, outcome)

    def _work_out(self, work: Work, check_cancelled: CancelCheck, progress: SweepProgress) -> object:
        if isinstance(work, Request):
            model = self.pool.get(work.params.model)
            return engine.make_trace(model, work, site_limits(), checkpoint=check_cancelled)
        if isinstance(work, Mean):
            return average(work, self.pool, site_limits(), check_cancelled, progress)
        return answer(work, self.pool, site_limits(), checkpoint=check_cancelled, progress=progress)

    def _log(self, report: Report, attempt: Attempt, job: Job, outcome: str) -> None:
        self.presence.outcomes[outcome] += 1
        report.log(attempt, job, outcome)

    def _load(self, alias: str, on_stage: Callable[[str], None] = lambda stage: None) -> LoadedModel:
        presence = self.presence
        if alias in self.pool.loaded and alias in presence.loaded:
            return self.pool.get(alias)
        presence.loading = alias
        presence.publish()
        try:
            self._downloads.raise_failure(alias)
            model = self.pool.get(alias, on_stage=on_stage)
        except Exception as error:
            presence.load_failures[alias] = _readable(error, log=False).message
            raise
        else:
            presence.load_failures.pop(alias, None)
            presence.ever_loaded |= {alias}
        finally:
            presence.loading, presence.loaded = "", list(self.pool.loaded)
            presence.publish()
        logger.info(
            "model loaded", extra={"model": alias, "device": model.device, "decoder": model.decoder_name}
        )
        on_stage(Stage.GENERATING)
        return model


def _end_failed_batch(attempt: Attempt, recorder: Recorder | None, error: HeatmapError) -> str:
    """For an error that the engine could not pin on one trace. Returns the jobs' outcome."""
    if recorder is None:
        attempt.write_each(partial(retry.fail, error=error))
    elif len(recorder.requests) == 1:
        recorder.fail(0, error)
    else:
        attempt.write_each(partial(retry.retry_or_fail, error=error))
        return RETRIED
    return Status.FAILED


def _store_answer(blob: bytes, job: Job) -> None:
    Answer.objects.filter(job=job).update(blob=blob, version=FORMAT_VERSION, stage="")
    # An answer that is kept no longer expires, as its sweep could.
    Answer.objects.filter(job=job).exclude(key="").update(expires_at=None)
    Job.objects.filter(pk=job.pk).delete()


def _readable(error: Exception, *, log: bool = True) -> HeatmapError:
    """What a user is told. An unforeseen error's own text may hold paths, so only its type is given."""
    if isinstance(error, HeatmapError):
        return error
    if log:
        logger.error("unforeseen error", exc_info=error)
    return InferenceFailed(f"The model failed with {type(error).__name__}. The site's log has the place.")
