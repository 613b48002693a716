"""Runs the jobs of models that are behind a server, several at once. It loads no torch."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from django import db
from django.conf import settings

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError
from inference.servers import generation, resuming
from inference.servers.connection import ServerFailed
from inference.servers.fitting import subject_of
from inference.studies.served import served_rows
from traces import storage
from traces.conf import site_catalog
from traces.jobs import retry
from traces.jobs.broker import wake_worker
from traces.jobs.heartbeat import Presence
from traces.jobs.lease import Attempt, LostJob, drop_connection
from traces.jobs.report import Report
from traces.jobs.slices import SliceOver
from traces.models import Job, Status, TraceRow
from traces.studies.job import StudySlice
from traces.trace.recorder import Recorder

logger = logging.getLogger(__name__)

# For each address, so that a server that hangs holds up only its own jobs.
TRACES_AT_ONCE = 4


class ServerRunner:
    """Each job has a thread. Claims, leases and storing are those of the model's worker."""

    def __init__(self, presence: Presence) -> None:
        self.presence = presence
        self._entries = {alias: site_catalog().get(alias) for alias in presence.serves}
        # Replaced, never changed, since the watchdog's thread walks it.
        self._threads: dict[threading.Thread, Attempt] = {}
        # There is nothing to load.
        presence.ever_loaded = frozenset(presence.serves)

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for thread, attempt in self._threads.items() if thread.is_alive()]

    def run_waiting_jobs(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Start all that there is room for. They go on after this returns."""
        try:
            while not should_stop() and (attempt := self._claim()):
                thread = threading.Thread(target=self._run, args=[attempt], name="job", daemon=True)
                self._threads = {t: a for t, a in self._threads.items() if t.is_alive()} | {thread: attempt}
                thread.start()
        except db.Error:
            # Nothing is lost: an idle worker looks again.
            drop_connection()
            logger.exception("database fault")

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def _claim(self) -> Attempt | None:
        addresses = {alias: entry.server and entry.server.url for alias, entry in self._entries.items()}
        busy = Counter(addresses[attempt.job.model] for attempt in self.attempts if not attempt.is_lost)
        free = [alias for alias, address in addresses.items() if busy[address] < TRACES_AT_ONCE]
        if not Job.objects.waiting().for_models(free).exists():
            return None
        return Attempt.claim(self.presence.name, free, loaded=free)

    def _run(self, attempt: Attempt) -> None:
        report, job, outcome = Report(), attempt.job, "abandoned"
        try:
            with suppress(LostJob):
                make = self._make_trace if job.study_id is None else self._make_rows
                outcome = make(attempt, self._entries[job.model]) or outcome
        except Exception:
            # The lease lapses, and the job is tried again or failed.
            logger.exception("unforeseen error")
        finally:
            db.connection.close()
        attempt.released.add(job.pk)
        self.presence.outcomes[outcome] += 1
        self.presence.busy_seconds += report.elapsed
        report.log(attempt, job, outcome)
        # There is room again for a job that had to wait.
        wake_worker(job.model)

    def _sharing_address(self, entry: CatalogEntry) -> list[str]:
        urls = {alias: other.server and other.server.url for alias, other in self._entries.items()}
        return [alias for alias, url in urls.items() if url == urls[entry.alias]]

    def _make_rows(self, attempt: Attempt, entry: CatalogEntry) -> str:
        job, seconds = attempt.job, settings.HEATMAP_SERVER_SECONDS
        measure = partial(served_rows, entry, silence_seconds=seconds, checkpoint=partial(attempt.check, job))
        try:
            StudySlice(attempt, job, self._sharing_address(entry)).run(measure)
        except SliceOver:
            return "paused"
        except HeatmapError as error:
            logger.warning("server failed", extra={"model": entry.alias, "code": error.code})
            attempt.write_one(job, partial(retry.fail, error=error))
            return Status.FAILED
        return Status.DONE

    def _make_trace(self, attempt: Attempt, entry: CatalogEntry) -> str | None:
        """Returns the job's outcome. The rest of a batch becomes a job of its own, for another thread."""
        job, requests = attempt.job, storage.load_requests(attempt.trace_ids)
        first = dict(list(requests.items())[:1])
        if later := requests.keys() - first.keys():
            attempt.write(partial(retry.put_off, job, later))
            attempt.job_of = dict.fromkeys(first, job.pk)
        recorder = Recorder(attempt, first)
        attempt.start_clock(job)

        def is_stopped() -> bool:
            if attempt.is_overdue(job.pk):
                limit = f"{settings.HEATMAP_JOB_SECONDS:g} seconds"
                raise ServerFailed(
                    f"{subject_of(entry)} did not finish within {limit}.", code="server_timeout"
                )
            recorder.catch_up()
            return recorder.is_stopped(0)

        seconds = settings.HEATMAP_SERVER_SECONDS
        run = partial(generation.run, entry, silence_seconds=seconds, is_stopped=is_stopped)
        try:
            for pk, request in first.items():
                may_resume = attempt.is_retry and not request.params.is_scoring
                shown = storage.load_part(TraceRow(pk=pk), "steps") if may_resume else None
                events = resuming.resume(entry, request, shown, run) if shown else run(request)
                with closing(events):
                    for event in events:
                        recorder.record(event)
        except HeatmapError as error:
            logger.warning("server failed", extra={"model": entry.alias, "code": error.code})
            recorder.fail(0, error)
        recorder.close()
        return recorder.outcomes.get(job.pk)
