"""Stores the engine's events for a batch of traces, in few and small writes."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inference.errors import HeatmapError, InferenceFailed
from inference.format.trace import Token, Trace
from inference.questions.parts import PART_QUESTIONS
from inference.requests import Decoded, Event, Finished, Request, Started, Stepped
from traces import storage
from traces.jobs import retry
from traces.jobs.lease import Lease, LostJob
from traces.models import Job, Stage, Status, TraceRow

FLUSH_SECONDS, LONGEST_FLUSH_SECONDS = 0.06, 0.5
# Large batches, and slow databases, are written less often, to keep writing under this share of the time.
WRITING_SHARE = 0.04
# Reading a prompt, or probing, shows its progress this often, and only if it takes that long.
PROGRESS_SECONDS = 0.5


class Stopped(Exception):
    """Raised into the engine once nothing that it is still working on is wanted."""


class Recorder:
    """A trace's index is its place in `requests`, as in the engine's events."""

    def __init__(self, lease: Lease, requests: Mapping[str, Request], outcomes: dict[int, str]) -> None:
        self.lease = lease
        self.requests = list(requests.values())
        # Gains each job's outcome, once that is stored.
        self.outcomes = outcomes
        self._ids = list(requests)
        self._job_ids = [lease.job_of[pk] for pk in requests]
        self._statuses: dict[int, Status] = {}
        self._steps: list[list[Token]] = [[] for _ in requests]
        # What an earlier attempt stored. Watchers have seen it, so it stays until this one has more.
        self._earlier_steps = [_stored_steps(pk) if lease.is_retry else [] for pk in requests]
        self._decoding: set[int] = set()
        self._grown: set[int] = set()
        self._parts: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._columns: dict[str, dict[str, Any]] = defaultdict(dict)
        self._next_flush = 0.0
        self._charged_until = self._flushed_at = time.monotonic()
        self._showing_progress: set[int] = set()

    @property
    def unfinished(self) -> list[int]:
        return [index for index in range(len(self._ids)) if index not in self._statuses]

    def is_stopped(self, index: int) -> bool:
        return self._is_withdrawn(index) or self.lease.is_overdue(self._job_ids[index])

    def check_cancelled(self) -> None:
        if self.lease.is_lost:
            raise LostJob
        # A trace that is being decoded is ended by `is_stopped` instead, which keeps its candidates.
        waiting = [index for index in self.unfinished if index not in self._decoding]
        # The time since the last event is not shared out yet, so only a lone job's clock is certain.
        is_over = self.is_stopped if len({self._job_ids[i] for i in waiting}) == 1 else self._is_withdrawn
        if not self._decoding and all(map(is_over, waiting)):
            raise Stopped
        if cancelled := [index for index in waiting if self._is_withdrawn(index)]:
            for index in cancelled:
                self._end_stopped(index)
            self._flush()

    def record(self, event: Event) -> None:
        if event.index in self._statuses:
            return
        sharing = self._decoding if isinstance(event, Stepped) else {event.index}
        self.charge({self._job_ids[index] for index in sharing})
        match event:
            case Started(index, trace):
                self._decoding.add(index)
                if index in self._showing_progress:
                    self._columns[self._ids[index]]["progress"] = None
                if not self._earlier_steps[index]:
                    self._keep(index, info=trace.info, prompt_tokens=trace.prompt_tokens)
            case Stepped(index, token):
                self._add_step(index, token)
                if time.monotonic() >= self._next_flush:
                    self._flush_steps()
            case Decoded(index, trace, stopped):
                self._decoding.discard(index)
                if not (stopped and len(trace.steps) < len(self._earlier_steps[index])):
                    self._keep_text(index, trace)
                if stopped:
                    self._end_stopped(index)
                if stopped or self.requests[index].params.probes:
                    self._flush()
            case Finished(index, trace):
                probes = {name: getattr(trace, name) for name in PART_QUESTIONS}
                self._keep(index, info=trace.info, **probes)
                self._end(index, Status.CANCELLED if self._is_withdrawn(index) else Status.DONE)
                self._flush()

    def show_progress(self, index: int, share: float) -> None:
        """Of reading a trace's prompt, or of its probes."""
        if index not in self._statuses and time.monotonic() - self._flushed_at >= PROGRESS_SECONDS:
            self._showing_progress.add(index)
            self._columns[self._ids[index]]["progress"] = round(share, 3)
            self._flush()

    def catch_up(self) -> None:
        """While no event comes, store the steps that came too soon after the last write."""
        if self._grown and time.monotonic() >= self._next_flush:
            self._flush_steps()

    def charge(self, job_ids: set[int]) -> None:
        """Count the time since the last event against these jobs' time limits."""
        started, self._charged_until = self._charged_until, time.monotonic()
        self.lease.charge(self._charged_until - started, job_ids)

    def fail(self, index: int, error: HeatmapError) -> None:
        """End one trace, keeping its steps. The others go on."""
        if index in self._statuses:
            return
        self.charge({self._job_ids[index]})
        self._decoding.discard(index)
        with suppress(InferenceFailed):
            self._keep_steps()
        if self._is_withdrawn(index):
            self._end_stopped(index)
        else:
            self._end(index, Status.FAILED, **retry.error_columns(error))
        self._flush()

    def close(self) -> None:
        """End the traces that the engine left because they were stopped."""
        if len(self.outcomes) < len({self.lease.job.pk, *self._job_ids}):
            for index in self.unfinished:
                self._end_stopped(index)
            self._flush_steps()

    def _is_withdrawn(self, index: int) -> bool:
        return self._ids[index] in self.lease.withdrawn

    def _add_step(self, index: int, token: Token) -> None:
        steps, earlier = self._steps[index], self._earlier_steps[index]
        if len(steps) < len(earlier) and earlier[len(steps)].token_id != token.token_id:
            # The model was changed between the attempts, so the earlier text is not this trace's.
            earlier.clear()
        steps.append(token)
        if len(steps) > len(earlier):
            self._grown.add(index)

    def _keep(self, index: int, **parts: object) -> None:
        self._parts[self._ids[index]] |= storage.pack_parts(**parts)

    def _keep_steps(self) -> None:
        while self._grown:
            index = self._grown.pop()
            self._keep(index, steps=self._steps[index])

    def _keep_text(self, index: int, trace: Trace) -> None:
        self._grown.discard(index)
        self._earlier_steps[index].clear()
        text = {"prompt_tokens": trace.prompt_tokens, "steps": trace.steps, "candidates": trace.candidates}
        self._keep(index, info=trace.info, preview=storage.Preview.of(trace), **text)
        self._columns[self._ids[index]] |= {"stage": Stage.PROBING, **storage.listed_fields(trace)}

    def _end(self, index: int, status: Status, **columns: str) -> None:
        self._statuses[index] = status
        step_count = max(len(self._steps[index]), len(self._earlier_steps[index]))
        ended = {"status": status, "stage": "", "progress": None, "job": None, "step_count": step_count}
        self._columns[self._ids[index]] |= ended | columns

    def _end_stopped(self, index: int) -> None:
        if self._is_withdrawn(index):
            self._end(index, Status.CANCELLED)
        else:
            self._end(index, Status.FAILED, **retry.error_columns(retry.time_limit_error()))

    def _flush_steps(self) -> None:
        started = time.monotonic()
        self._keep_steps()
        self._flush()
        now = time.monotonic()
        # One slow write, such as a wait for a lock, must not hold back the tokens after it for long.
        self._next_flush = now + min(
            max(FLUSH_SECONDS, (now - started) / WRITING_SHARE), LONGEST_FLUSH_SECONDS
        )

    def _flush(self) -> None:
        ended: list[int] = []
        self.lease.write(lambda: self._store(ended))
        self._flushed_at = time.monotonic()
        self._parts.clear()
        self._columns.clear()
        for job_id in ended:
            statuses = {status for index, status in self._statuses.items() if self._job_ids[index] == job_id}
            self.outcomes[job_id] = next(
                (status for status in (Status.FAILED, Status.DONE) if status in statuses), Status.CANCELLED
            )

    def _store(self, ended: list[int]) -> None:
        """Also deletes the jobs that have no trace left to make, and lists them in `ended`."""
        own = {self.lease.job.pk, *self._job_ids} - self.lease.released
        # A trace that was deleted meanwhile, or cancelled before it began, is no longer its job's.
        traces = TraceRow.objects.filter(job__in=own)
        wanted = set(traces.values_list("pk", flat=True))
        storage.write_parts({pk: parts for pk, parts in self._parts.items() if pk in wanted})
        for pk, columns in self._columns.items():
            traces.filter(pk=pk).update(**columns)
        ended[:] = own - {self._job_ids[index] for index in self.unfinished}
        if ended:
            Job.objects.filter(pk__in=ended).delete()


def _stored_steps(trace_id: str) -> list[Token]:
    return storage.load_part(TraceRow(pk=trace_id), "steps") or []
