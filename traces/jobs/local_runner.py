"""The runner for models that the worker loads itself. It imports torch, so only that worker imports it."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.db.models import Q

# Handlers import these when they run, and the first job should not wait for that.
from inference import answers, engine  # noqa: F401
from inference.catalog import Catalog
from inference.errors import DeviceLost, HeatmapError
from inference.loading import ModelPool, fetch_model
from inference.network.interruption import interrupted
from inference.network.model import CancelCheck, LoadedModel
from traces.conf import added_aliases, site_catalog
from traces.jobs import retry
from traces.jobs.costs import Specs
from traces.jobs.downloads import Downloads
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.interruptions import Interruptions
from traces.jobs.kinds import handler_for
from traces.jobs.lease import Lease, LostJob
from traces.jobs.runner import Run, Runner, readable_error
from traces.models import Job, Priority, Stage

logger = logging.getLogger(__name__)

DOWNLOAD_POLL_SECONDS = 0.1
PROGRESS_SECONDS = 1


def site_pool() -> ModelPool:
    budget = settings.HEATMAP_MODEL_MEMORY_MB * 2**20 or None
    return ModelPool(
        site_catalog(), settings.HEATMAP_DEVICE, settings.HEATMAP_DTYPE, budget, settings.HEATMAP_TUNED
    )


class LocalRunner(Runner):
    """Runs one job, or one batch, at a time. Of all failures only `DeviceLost` stops it.

    The last of its `leases` is running, and has interrupted the others.
    """

    def __init__(self, pool: ModelPool, heartbeat: Heartbeat) -> None:
        super().__init__(heartbeat)
        self.pool = pool
        self._downloads = Downloads(fetch_model)
        self._preloading: set[str] = set()
        # Added models are downloaded at once, since the operator has seen their size and is waiting.
        self._fetching_ahead: set[str] = set()
        self._next_progress = 0.0
        heartbeat.downloaded_bytes = self._downloads.bytes_so_far

    def prepare(self) -> None:
        default, serves = self.pool.catalog.default, self.heartbeat.serves
        self._fetching_ahead = set(serves).intersection(added_aliases())
        self.preload(default if default in serves else serves[0])

    def use_catalog(self, catalog: Catalog, serves: list[str]) -> bool:
        before, heartbeat = self.pool.catalog, self.heartbeat
        if catalog is before:
            return False
        # An alias that was removed and added again may mean other weights.
        aliases = before.entries.keys() | catalog.entries.keys()
        changed = {alias for alias in aliases if before.entries.get(alias) != catalog.entries.get(alias)}
        self.pool.use_catalog(catalog)
        self._fetching_ahead = (self._fetching_ahead | changed).intersection(serves)
        self._preloading = self._preloading.intersection(serves)
        heartbeat.serves, heartbeat.loaded = serves, self.pool.loaded
        heartbeat.forget(changed)
        return True

    def preload(self, alias: str) -> None:
        """Load a model that no job needs yet. While it downloads, jobs for other models run."""
        self._preloading = {alias}
        while alias in self._update_downloads(self._preloading):
            if self.should_stop():
                return
            self._try_next_job()
        self._preloading = set()
        try:
            self._load(alias)
        except DeviceLost:
            raise
        except Exception as error:
            readable = readable_error(error)
            details = {"model": alias, "reason": readable.message}
            logger.error("model not loaded", extra=details, exc_info=readable is not error)

    def run_next_job(self) -> bool:
        wanted = Job.objects.waiting().for_models(self.heartbeat.serves).models_needed()
        downloading = self._update_downloads(wanted | self._preloading)
        if unready := wanted.intersection(downloading):
            _show_downloads(unready)
        ready = wanted.difference(downloading)
        lease = Lease.claim(self.heartbeat.name, ready, self.pool.loaded) if ready else None
        if lease is None:
            time.sleep(DOWNLOAD_POLL_SECONDS if downloading else 0)
            return bool(downloading)
        started = time.monotonic()
        try:
            self._hold(lease)
        finally:
            self.heartbeat.busy_seconds += time.monotonic() - started
        return True

    def load(self, run: Run) -> LoadedModel:
        """Load the job's models, and give the first. Its watchers are told of the wait."""
        aliases = filter(None, [run.job.model, run.job.second_model])
        model, *_ = [self._load(alias, partial(_show_stage, run)) for alias in aliases]
        run.lap("load")
        return model

    def specs(self) -> Specs:
        return {alias: self.pool.get(alias).spec for alias in self.pool.loaded}

    def checkpoint(self, run: Run, cost: int, check: CancelCheck) -> CancelCheck:
        """What the engine calls between tokens and layers: `check`, and then shorter jobs are let in.

        Each call shows that the work advances, so the time limit starts again.
        """
        interruptions = Interruptions(run.lease, cost, self.specs, self._interrupt, self._fits)

        def checkpoint() -> None:
            check()
            run.lease.note_progress()
            interruptions.allow()

        return checkpoint

    def run_urgent_jobs(self, lease: Lease) -> None:
        """Between two parts of a batch, so that someone who waits for an answer does not wait for all."""
        urgent = Job.objects.filter(priority=Priority.WAITED_FOR).exclude(kind=lease.job.kind)
        while not self.should_stop() and (job := urgent.for_models(self.pool.loaded).untried().first()):
            if not (self._fits(job) and (taken := lease.take(urgent.filter(pk=job.pk)))):
                return
            self._run(lease, taken[0])

    def _fits(self, job: Job) -> bool:
        """Whether its keys and values fit beside those of the work that is under way."""
        try:
            return self.pool.get(job.model).has_room_for(handler_for(job.kind).tokens_held(job, self.specs()))
        except HeatmapError:
            # It will fail with this error before it holds anything.
            return True

    def _hold(self, lease: Lease) -> None:
        self.leases += (lease,)
        try:
            self._run(lease, lease.job)
        except DeviceLost as error:
            # Any of the jobs may have caused it, or none. Each has its retry, in a new process.
            with suppress(LostJob):
                lease.write_each(partial(retry.retry_or_fail, error=error))
            raise
        finally:
            self.leases = self.leases[:-1]

    def _run(self, lease: Lease, job: Job) -> None:
        run = Run(self, lease, job)
        run.execute(partial(run.handler.run_locally, run, self))

    def _interrupt(self, job_id: int, most_cost: int) -> bool:
        loaded = self.pool.loaded
        lease = None if self.should_stop() else Lease.claim(self.heartbeat.name, loaded, loaded, job_id)
        if lease is None:
            return False
        lease.most_cost = most_cost
        # If the device is lost, the interrupted work finds that out with its next operation.
        with interrupted(), suppress(DeviceLost):
            self._hold(lease)
        return True

    def _update_downloads(self, wanted: set[str]) -> list[str]:
        entries, heartbeat = self.pool.catalog.entries, self.heartbeat
        needed = (wanted | self._fetching_ahead).difference(self.pool.loaded)
        downloading = self._downloads.update([entries[alias] for alias in needed if alias in entries])
        ended = self._fetching_ahead.difference(downloading)
        self._fetching_ahead -= ended
        for alias in ended:
            if error := self._downloads.failure(entries[alias]):
                heartbeat.load_failures[alias] = readable_error(error).message
        is_progress_due = downloading and time.monotonic() >= self._next_progress
        if ended or is_progress_due or downloading != heartbeat.downloading:
            heartbeat.downloading, self._next_progress = downloading, time.monotonic() + PROGRESS_SECONDS
            heartbeat.publish()
        return downloading

    def _load(self, alias: str, on_stage: Callable[[str], None] = lambda stage: None) -> LoadedModel:
        heartbeat = self.heartbeat
        if alias in self.pool.loaded and alias in heartbeat.loaded:
            return self.pool.get(alias)
        heartbeat.loading = alias
        heartbeat.publish()
        try:
            if (entry := self.pool.catalog.entries.get(alias)) and (
                failure := self._downloads.failure(entry)
            ):
                raise failure
            model = self.pool.get(alias, on_stage=on_stage)
        except Exception as error:
            heartbeat.load_failures[alias] = readable_error(error).message
            raise
        else:
            heartbeat.load_failures.pop(alias, None)
            heartbeat.ever_loaded |= {alias}
            heartbeat.switched_off[alias] = sorted(model.capabilities.unavailable)
        finally:
            heartbeat.loading, heartbeat.loaded = "", list(self.pool.loaded)
            heartbeat.publish()
        logger.info(
            "model loaded", extra={"model": alias, "device": model.device, "decoder": model.decoder_name}
        )
        on_stage(Stage.GENERATING)
        return model


def _show_stage(run: Run, stage: str) -> None:
    if table := run.handler.stage_table:
        # A load goes on although its job is gone, since the next one will want the model.
        with suppress(LostJob):
            run.lease.write_one(
                run.job, partial(table._default_manager.filter(job=run.job).update, stage=stage)
            )


def _show_downloads(aliases: Collection[str]) -> None:
    """For jobs that stay in the queue until their model is on this machine."""
    jobs = Job.objects.waiting().filter(Q(model__in=aliases) | Q(second_model__in=aliases))
    for table in filter(None, {handler_for(kind).stage_table for kind in settings.JOB_HANDLERS}):
        untold = table._default_manager.filter(job__in=jobs, stage=Stage.QUEUED)
        if untold.exists():
            untold.update(stage=Stage.DOWNLOADING)
