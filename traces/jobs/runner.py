"""Running claimed jobs: how any job saves, pauses, ends and is logged, and the runner for servers' models."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from django import db
from django.utils import timezone

from inference.catalog import Catalog, CatalogEntry
from inference.errors import DeviceLost, HeatmapError, InferenceFailed
from traces.conf import read_added_models, site_catalog
from traces.jobs import retry
from traces.jobs.broker import wake_worker
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.kinds import handler_for
from traces.jobs.lease import Lease, LostJob, drop_connection
from traces.models import Job, Priority, Status

logger = logging.getLogger(__name__)

ABANDONED, RETRIED, PAUSED = "abandoned", "retried", "paused"
# For each address, so that a server that hangs holds up only its own jobs.
JOBS_PER_SERVER = 4

Change = Callable[[], object]


class Paused(Exception):
    """The job is back in the queue, with its results so far."""


class Run:
    """One attempt at a job, as its handler sees it. Each change is a transaction that the lease fences."""

    def __init__(self, runner: "Runner", lease: Lease, job: Job) -> None:
        self.lease, self.job, self.handler = lease, job, handler_for(job.kind)
        self.outcome = ABANDONED
        # For the jobs of a batch that ended by themselves, by their ids.
        self.outcomes: dict[int, str] = {}
        self._runner = runner
        self._started_at = timezone.now()
        self._started = self._lapped = time.perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)

    def check(self) -> None:
        """Call it often. It raises if the job is no longer wanted, or is past its time limit."""
        self.lease.check(self.job)

    def start_clock(self) -> None:
        self.lease.start_clock(self.job)

    def save(self, change: Change) -> None:
        """Store some progress. The time limit is for the work between two saves."""
        self.lease.write_one(self.job, change)
        self.start_clock()

    def finish(self, change: Change = lambda: None) -> None:
        """Store the last results, and delete the job."""
        self.lease.write_one(self.job, change, Job.objects.filter(pk=self.job.pk).delete)
        self.outcome = Status.DONE

    def should_pause(self, for_priority: Priority) -> bool:
        """Whether the worker is stopping, or has other jobs to do of this priority or a more urgent one."""
        self._runner.follow_catalog()
        waiting = Job.objects.waiting().for_models(self._runner.rivals_of(self.job.model))
        is_in_batch = len(self.lease.held) > 1
        return (
            self._runner.should_stop() or is_in_batch or waiting.filter(priority__lte=for_priority).exists()
        )

    def pause(self, change: Change = lambda: None, **columns: Any) -> NoReturn:
        """Store some progress, and put the job back in the queue, with these columns changed."""
        self.lease.write_one(self.job, change, partial(retry.requeue, self.job, **columns))
        raise Paused

    def lap(self, stage: str) -> None:
        """Count the time since the last lap towards this stage, for the log."""
        now = time.perf_counter()
        self._seconds[stage] += now - self._lapped
        self._lapped = now

    def execute(self, work: Change) -> None:
        """Only a fault of the device or the database gets out. Any other fails the job."""
        try:
            work()
        except Paused:
            self.outcome = PAUSED
        except LostJob:
            pass
        except (DeviceLost, db.Error):
            raise
        except Exception as error:
            readable = self.explain(error)
            with suppress(LostJob):
                for job in self._jobs:
                    self.lease.write_one(job, partial(retry.fail, job, readable))
                self.outcome = Status.FAILED
        finally:
            for job in self._jobs:
                self._log(job, self.outcomes.get(job.pk, self.outcome))

    def explain(self, error: Exception) -> HeatmapError:
        """Log what the operator should know of an error, and give what the user is told."""
        if not isinstance(error, HeatmapError):
            logger.error("unforeseen error", exc_info=error)
        elif site_catalog().is_behind_server(self.job.model):
            logger.warning("server failed", extra={"model": self.job.model, "code": error.code})
        return readable_error(error)

    @property
    def _jobs(self) -> list[Job]:
        """With those that joined its batch. One that only borrows the lease has a run of its own."""
        if self.job is not self.lease.job:
            return [self.job]
        return [job for job in self.lease.jobs.values() if job.kind == self.job.kind]

    def _log(self, job: Job, outcome: str) -> None:
        """The jobs of a batch each have a line, with the times of the whole batch."""
        self._runner.heartbeat.outcomes[outcome] += 1
        seconds = {
            "queued": max(0, (self._started_at - job.created_at).total_seconds()),
            **self._seconds,
            "writing": self.lease.seconds_writing,
            "total": time.perf_counter() - self._started,
        }
        traces = list(self.lease.job_of.values()).count(job.pk)
        details = {
            "job": job.pk,
            "attempt": job.attempt,
            "model": job.model,
            "traces": traces,
            "batch": len(self.lease.job_of) if traces else 0,
            "outcome": outcome,
        }
        timings = {f"{stage}_ms": round(value * 1000, 1) for stage, value in seconds.items()}
        logger.info("job ended", extra=details | timings)


def readable_error(error: Exception) -> HeatmapError:
    """An unforeseen error's own text may hold paths, so only its type is given."""
    if isinstance(error, HeatmapError):
        return error
    return InferenceFailed(f"The model failed with {type(error).__name__}. The site's log has the place.")


class Runner:
    """Claims jobs for the models that its heartbeat lists, and gives them to their handlers."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self.heartbeat = heartbeat
        self.should_stop: Callable[[], bool] = lambda: False
        # Which of the catalog's models to serve. Without it, they stay those that the heartbeat began with.
        self.choose_models: Callable[[Catalog], list[str]] | None = None
        # Replaced, never changed, since the watchdog's thread walks it.
        self.leases: tuple[Lease, ...] = ()

    def prepare(self) -> None:
        """Called once, when the watchdog is running."""

    def run_next_job(self) -> bool:
        """Returns whether there may be more to do."""
        raise NotImplementedError

    def run_waiting_jobs(self) -> None:
        while not self.should_stop() and self._try_next_job():
            pass

    def join(self) -> None:
        """Wait for the jobs that are still running."""

    def rivals_of(self, alias: str) -> Collection[str]:
        """The models whose jobs wait while one for this model runs."""
        return self.heartbeat.serves

    def follow_catalog(self) -> None:
        """Take up the models that the operator has added since the last call, and drop removed ones."""
        if self.choose_models is not None:
            read_added_models()
            catalog = site_catalog()
            if self.use_catalog(catalog, self.choose_models(catalog)):
                self.heartbeat.publish()

    def use_catalog(self, catalog: Catalog, serves: list[str]) -> bool:
        """Serve these models of this catalog. Returns whether anything has changed."""
        raise NotImplementedError

    def _try_next_job(self) -> bool:
        try:
            self.follow_catalog()
            return self.run_next_job()
        except db.Error:
            # Nothing is lost: an idle worker looks again, and a claimed job's lease lapses.
            drop_connection()
            logger.exception("database fault")
            time.sleep(1)
            return False


class ServerRunner(Runner):
    """Runs several jobs at once, each in a thread that goes on after `run_next_job`. It loads no torch."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        super().__init__(heartbeat)
        # A removed model stays in it, since a job for it may still be running.
        self._entries: dict[str, CatalogEntry] = {}
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self.use_catalog(site_catalog(), heartbeat.serves)

    def use_catalog(self, catalog: Catalog, serves: list[str]) -> bool:
        with self._lock:
            has_changed = serves != self.heartbeat.serves
            self._entries |= {alias: catalog.get(alias) for alias in serves}
            # There is nothing to load.
            self.heartbeat.serves, self.heartbeat.ever_loaded = serves, frozenset(serves)
        return has_changed

    def run_next_job(self) -> bool:
        busy = Counter(self._address(lease.job.model) for lease in self.leases if not lease.is_lost)
        free = [alias for alias in self.heartbeat.serves if busy[self._address(alias)] < JOBS_PER_SERVER]
        is_wanted = Job.objects.waiting().for_models(free).exists()
        lease = Lease.claim(self.heartbeat.name, free, loaded=free) if is_wanted else None
        if lease is None:
            return False
        with self._lock:
            self.leases += (lease,)
        thread = threading.Thread(target=self._run, args=[lease], name="job", daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()
        return True

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def rivals_of(self, alias: str) -> Collection[str]:
        return [other for other in self.heartbeat.serves if self._address(other) == self._address(alias)]

    def _address(self, alias: str) -> str | None:
        server = self._entries[alias].server
        return server.url if server else None

    def _run(self, lease: Lease) -> None:
        started = time.monotonic()
        try:
            run = Run(self, lease, lease.job)
            run.execute(partial(run.handler.run_on_server, run, self._entries[lease.job.model]))
        except db.Error:
            # The lease lapses, and the job is tried again or failed.
            logger.exception("database fault")
        finally:
            db.connection.close()
            with self._lock:
                self.leases = tuple(other for other in self.leases if other is not lease)
                self.heartbeat.busy_seconds += time.monotonic() - started
        # There is room again for a job that had to wait.
        wake_worker(lease.job.model)
