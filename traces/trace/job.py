"""The handlers of the jobs that make traces, and of those that answer questions about them."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from django import db
from django.conf import settings

from inference.catalog import CatalogEntry
from inference.errors import DeviceLost, HeatmapError
from inference.questions import OutcomesQuestion, Question
from inference.requests import CacheScope, Finished, Request, SweepProgress
from inference.servers import generation, resuming
from inference.servers.connection import ServerFailed
from inference.servers.outcomes import served_outcomes
from inference.servers.supported_params import server_name
from traces import storage
from traces.access.lookup import load_ended
from traces.conf import site_limits
from traces.jobs import retry
from traces.jobs.answer_cache import paid_samples
from traces.jobs.answers import AnswerHandler, Payload, sweep_progress
from traces.jobs.costs import Specs, cost_of
from traces.jobs.kinds import Handler
from traces.jobs.lease import LostJob
from traces.jobs.runner import RETRIED, Run
from traces.models import Job, Stage, Status, TraceRow
from traces.trace.batching import first_batch_tokens, gather_batch, put_off_rest, requests_of
from traces.trace.cache_scopes import scopes_of_traces
from traces.trace.recorder import Recorder, Stopped

if TYPE_CHECKING:
    from inference.loading import ModelPool
    from inference.network.model import CancelCheck
    from traces.jobs.local_runner import LocalRunner


class TraceHandler(Handler):
    """A job makes up to 16 traces. It has no payload, since each trace stores its own request."""

    stage_table = TraceRow

    def run_locally(self, run: Run, runner: "LocalRunner") -> None:
        from inference import engine

        lease, model = run.lease, runner.load(run)
        requests, plans, cost = gather_batch(lease, model.spec, model.has_room_for)
        recorder = Recorder(lease, requests, run.outcomes)
        scopes = scopes_of_traces(list(requests))
        run.start_clock()
        try:
            events = engine.run(
                model,
                recorder.requests,
                site_limits(),
                checkpoint=runner.checkpoint(run, cost, recorder.check_cancelled),
                is_stopped=recorder.is_stopped,
                on_failure=recorder.fail,
                on_read=recorder.show_progress,
                on_probe=recorder.show_progress,
                probe_early=True,
                plans=[plans.get(pk) for pk in requests],
                scopes={index: scopes[pk] for index, pk in enumerate(requests) if pk in scopes},
            )
            with suppress(Stopped), closing(events):
                for event in events:
                    run.lap("probes" if isinstance(event, Finished) else "generate")
                    recorder.record(event)
                    run.lap("store")
                    if isinstance(event, Finished) and recorder.unfinished and len(runner.leases) == 1:
                        runner.run_urgent_jobs(lease)
                        recorder.charge(set())
                        run.lap("questions")
            recorder.close()
        except (LostJob, DeviceLost, db.Error):
            raise
        except Exception as error:
            if len(requests) == 1:
                recorder.fail(0, run.explain(error))
            else:
                # The engine could not pin it on one trace, so each is tried again alone.
                lease.write_each(partial(retry.retry_or_fail, error=run.explain(error)))
                run.outcome = RETRIED

    def run_on_server(self, run: Run, entry: CatalogEntry) -> None:
        """The first trace only. The rest of a batch becomes a job of its own, for another thread."""
        lease = run.lease
        first = dict(list(storage.load_requests(lease.trace_ids).items())[:1])
        put_off_rest(lease, first)
        recorder = Recorder(lease, first, run.outcomes)
        run.start_clock()

        def is_stopped() -> bool:
            if lease.is_overdue(run.job.pk):
                limit = f"{settings.HEATMAP_JOB_SECONDS:g} seconds"
                raise ServerFailed(
                    f"{server_name(entry)} gave no further token within {limit}.", code="server_timeout"
                )
            recorder.catch_up()
            return recorder.is_stopped(0)

        seconds = settings.HEATMAP_SERVER_SECONDS
        generate = partial(generation.run, entry, silence_seconds=seconds, is_stopped=is_stopped)
        try:
            for pk, request in first.items():
                may_resume = lease.is_retry and not request.params.is_scoring
                shown = storage.load_part(TraceRow(pk=pk), "steps") if may_resume else None
                events = resuming.resume(entry, request, shown, generate) if shown else generate(request)
                with closing(events):
                    for event in events:
                        recorder.record(event)
                        lease.note_progress()
        except HeatmapError as error:
            recorder.fail(0, run.explain(error))
        recorder.close()

    def interruption_cost(self, job: Job, specs: Specs) -> float:
        return sum(cost_of(request, specs) for request in requests_of(job).values()) or math.inf

    def tokens_held(self, job: Job, specs: Specs) -> int:
        return first_batch_tokens(job, specs[job.model])

    def on_claim(self, jobs: Sequence[Job], stage: str) -> None:
        TraceRow.objects.unfinished().filter(job__in=jobs).update(status=Status.RUNNING, stage=stage)

    def on_requeue(self, job: Job) -> bool:
        _end_cancelled(job)
        return job.traces.unfinished().update(status=Status.QUEUED, stage=Stage.QUEUED, progress=None) > 0

    def on_failure(self, job: Job, error: HeatmapError) -> None:
        _end_cancelled(job)
        job.traces.unfinished().update(status=Status.FAILED, stage="", **retry.error_columns(error))


class QuestionHandler(AnswerHandler):
    payload_type = Payload[Question]

    def compute(
        self,
        work: Question,
        pool: "ModelPool",
        checkpoint: "CancelCheck",
        progress: SweepProgress,
        scope: CacheScope,
    ) -> object:
        from inference.answers import answer

        return answer(work, pool, site_limits(), checkpoint=checkpoint, progress=progress, scope=scope)

    def run_on_server(self, run: Run, entry: CatalogEntry) -> None:
        payload = self.payload(run.job)
        if not isinstance(payload.work, OutcomesQuestion):
            return super().run_on_server(run, entry)
        if (row := TraceRow.objects.filter(answers__job=run.job).first()) is None:
            raise LostJob

        def checkpoint() -> None:
            run.check()
            # A server that falls silent has a limit of its own.
            run.lease.note_progress()

        run.start_clock()
        progress, seconds = sweep_progress(run, payload, is_paid=True), settings.HEATMAP_SERVER_SECONDS
        progress.samples.update(paid_samples(row, payload.work))
        found = served_outcomes(
            entry, load_ended(row), payload.work, progress, silence_seconds=seconds, checkpoint=checkpoint
        )
        return self.finish(run, payload.work, found)


class SynchronousTraceHandler(AnswerHandler):
    """Makes a trace that goes to a waiting caller, and is not stored."""

    payload_type = Payload[Request]

    def compute(
        self,
        work: Request,
        pool: "ModelPool",
        checkpoint: "CancelCheck",
        progress: SweepProgress,
        scope: CacheScope,
    ) -> object:
        from inference import engine

        return engine.make_trace(pool.get(work.params.model), work, site_limits(), checkpoint=checkpoint)


def _end_cancelled(job: Job) -> None:
    job.traces.unfinished().filter(cancel_requested=True).update(status=Status.CANCELLED, stage="", job=None)
