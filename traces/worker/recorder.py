"""Stores the engine's events for a job's traces, in few and small writes."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

from inference.errors import HeatmapError, InferenceFailed
from inference.format.trace import Token, Trace
from inference.requests import Decoded, Event, Finished, Request, Started, Stepped
from traces import storage
from traces.models import Job, Stage, Status, TraceRow
from traces.worker import endings
from traces.worker.attempt import Attempt, LostJob

FLUSH_SECONDS = 0.06
# Large batches, and slow databases, are written less often, to keep writing under this share of the time.
WRITING_SHARE = 0.04


class Stopped(Exception):
    """Raised into the engine once nothing that it is still working on is wanted."""


class Recorder:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        requests = storage.load_requests(attempt.trace_ids)
        self.ids = list(requests)
        self.requests: list[Request] = list(requests.values())
        self.statuses: dict[int, Status] = {}
        self._steps: list[list[Token]] = [[] for _ in self.ids]
        self._decoding: set[int] = set()
        self._grown: set[int] = set()
        self._parts: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._columns: dict[str, dict[str, Any]] = defaultdict(dict)
        self._next_flush = 0.0

    def is_stopped(self, index: int) -> bool:
        return self.attempt.is_overdue or self.ids[index] in self.attempt.withdrawn

    def check_cancelled(self) -> None:
        if self.attempt.is_lost:
            raise LostJob
        # A sequence that is being decoded is ended by `is_stopped` instead, which keeps its candidates.
        if not self._decoding and all(self.is_stopped(index) for index in self._unfinished()):
            raise Stopped

    def record(self, event: Event) -> None:
        match event:
            case Started(index, trace):
                self._decoding.add(index)
                self._keep(index, info=trace.info, prompt_tokens=trace.prompt_tokens)
            case Stepped(index, token):
                self._steps[index].append(token)
                self._grown.add(index)
                if time.monotonic() >= self._next_flush:
                    self._flush_steps()
            case Decoded(index, trace, stopped):
                self._keep_text(index, trace)
                if stopped:
                    self._end_stopped(index)
                if stopped or self.requests[index].params.probes:
                    self._flush()
            case Finished(index, trace):
                probes = {"lens": trace.lens, "attention": trace.attention, "activations": trace.activations}
                self._keep(index, info=trace.info, **probes)
                self._end(
                    index, Status.CANCELLED if self.ids[index] in self.attempt.withdrawn else Status.DONE
                )
                self._flush()

    def close(self, error: HeatmapError | None = None) -> None:
        """End every trace that the engine did not finish, keeping its steps."""
        if self.ids and not self._unfinished():
            return
        with suppress(InferenceFailed):
            self._keep_steps()
        for index in self._unfinished():
            if error is None or self.ids[index] in self.attempt.withdrawn:
                self._end_stopped(index)
            else:
                self._end(index, Status.FAILED, **endings.error_columns(error))
        self._flush()

    def _unfinished(self) -> list[int]:
        return [index for index in range(len(self.ids)) if index not in self.statuses]

    def _keep(self, index: int, **parts: object) -> None:
        self._parts[self.ids[index]] |= storage.pack_parts(**parts)

    def _keep_steps(self) -> None:
        while self._grown:
            index = self._grown.pop()
            self._keep(index, steps=self._steps[index])

    def _keep_text(self, index: int, trace: Trace) -> None:
        self._decoding.discard(index)
        self._grown.discard(index)
        text = {"prompt_tokens": trace.prompt_tokens, "steps": trace.steps, "candidates": trace.candidates}
        self._keep(index, info=trace.info, preview=storage.Preview.of(trace), **text)
        self._columns[self.ids[index]] |= {"stage": Stage.PROBING, **storage.listed_fields(trace)}

    def _end(self, index: int, status: Status, **columns: str) -> None:
        self.statuses[index] = status
        ended = {"status": status, "stage": "", "job": None, "step_count": len(self._steps[index])}
        self._columns[self.ids[index]] |= ended | columns

    def _end_stopped(self, index: int) -> None:
        if self.ids[index] in self.attempt.withdrawn:
            self._end(index, Status.CANCELLED)
        else:
            self._end(index, Status.FAILED, **endings.error_columns(endings.time_limit_error()))

    def _flush_steps(self) -> None:
        started = time.monotonic()
        self._keep_steps()
        self._flush()
        now = time.monotonic()
        # One slow write, such as a wait for a lock, must not hold back the tokens after it for long.
        self._next_flush = now + min(max(FLUSH_SECONDS, (now - started) / WRITING_SHARE), 0.5)

    def _flush(self) -> None:
        self.attempt.write(self._store)
        self._parts.clear()
        self._columns.clear()

    def _store(self) -> None:
        # A trace that was deleted meanwhile, or cancelled before it began, is no longer the job's.
        traces = TraceRow.objects.filter(job=self.attempt.job.pk)
        wanted = set(traces.values_list("pk", flat=True))
        storage.write_parts({pk: parts for pk, parts in self._parts.items() if pk in wanted})
        for pk, columns in self._columns.items():
            traces.filter(pk=pk).update(**columns)
        if not self._unfinished():
            Job.objects.filter(pk=self.attempt.job.pk).delete()
