"""A call to a local model. Each choice is a trace in the queue, which the request follows as it is stored."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace

import msgspec
from django.conf import settings
from django.db import transaction

from inference.errors import HeatmapError, InferenceFailed, InvalidInput
from inference.format.parts import unpacked_size
from inference.params import Params
from inference.plan import texts_of, with_seed
from inference.requests import Request
from traces import storage
from traces.access import limits
from traces.calls.call import DONE, Call, Reply, event
from traces.calls.errors import error_body, status_for
from traces.calls.local_choice import Choice, Json
from traces.calls.local_request import LocalRequest, parse_request
from traces.conf import site_limits
from traces.errors import NotReady
from traces.jobs.heartbeat import worker_available
from traces.jobs.retry import error_columns
from traces.jobs.synchronous import NO_WORKER_SECONDS, Abandoned
from traces.jobs.waiting import polls
from traces.models import Status, TraceRow
from traces.models.owned import new_id
from traces.models.text import searchable
from traces.render.facts import default_title
from traces.trace import queue
from traces.trace.model_specs import spec_of


def answer(call: Call) -> Reply:
    asked, spec = parse_request(call.body), spec_of(call.entry.alias)
    limits.admit_text(call.viewer, *texts_of(asked.params).values())
    try:
        requests = asked.requests(call.choices, spec, site_limits())
    except InvalidInput as error:
        return _failure(error, _keep_refused(call, asked.params, error))
    run = _Run(call, asked, requests)
    trace = None if call.not_kept else run.choices[0].row
    try:
        if not call.is_streamed:
            return Reply(run.completion(), trace)
        events = run.events()
        # A failure before the first token still gets its status, and closing the stream now ends the run.
        next(events)
        return Reply(events, trace)
    except HeatmapError as error:
        if isinstance(error, NotReady):
            rows = TraceRow.objects.filter(pk__in=[choice.row.pk for choice in run.choices])
            rows.filter(status=Status.CANCELLED).update(status=Status.FAILED, **error_columns(error))
        return _failure(error, trace)


def _failure(error: HeatmapError, trace: TraceRow | None) -> Reply:
    return Reply(msgspec.json.encode(error_body(error)), trace, status_for(error))


def _keep_refused(call: Call, params: Params, error: InvalidInput) -> TraceRow | None:
    """A sound call that the model cannot take, such as one past its context, is kept as a failed trace."""
    if call.not_kept:
        return None
    parts = storage.pack_parts(request=Request(with_seed(replace(params, model=call.entry.alias))))
    if unpacked_size(parts["request"]) > settings.HEATMAP_MAX_BODY_BYTES:
        raise error
    row = call.new_row(title=default_title(params), model_label=call.entry.alias, **error_columns(error))
    row.status = Status.FAILED
    row.search_text = searchable((params.last_prompt or "")[: storage.SEARCHED_CHARACTERS])
    with transaction.atomic():
        row.save(force_insert=True)
        storage.write_parts({row.pk: parts})
    return row


class _Run:
    def __init__(self, call: Call, asked: LocalRequest, requests: list[Request]) -> None:
        self._call, self._asked = call, asked
        batch = dict.fromkeys(("batch", "family"), new_id()) if call.choices > 1 else {}
        traces = [(call.new_row(title=default_title(one.params), **batch), one) for one in requests]
        with limits.room_in_queue(call.viewer, [call.entry.alias] * call.choices):
            queue.queue_traces(traces, client=call.viewer.client)
        self.choices = [
            Choice(index, row, request.params, self._asked.top_logprobs)
            for index, (row, request) in enumerate(traces)
        ]

    def completion(self) -> bytes:
        try:
            for _ in self._changes(lambda row: row.is_finished):
                pass
            choices = [choice.whole() for choice in self.choices]
            return msgspec.json.encode(self._body("chat.completion", choices, usage=self._usage()))
        finally:
            self._end()

    def events(self) -> Generator[bytes, None, None]:
        """The first is empty, and comes once the model has written something."""
        try:
            changes = self._changes(lambda row: True)
            next(None for _ in changes if any(choice.steps for choice in self.choices))
            yield b""
            try:
                yield self._chunks([choice.opening() for choice in self.choices]) + self._news()
                yield from filter(None, (self._news() for _ in changes))
            except HeatmapError as error:
                yield event(error_body(error))
                return
            if self._asked.streams_usage:
                yield event(self._body("chat.completion.chunk", [], usage=self._usage()))
            yield DONE
        finally:
            self._end()

    def _changes(self, is_wanted: Callable[[TraceRow], bool]) -> Iterator[None]:
        """Bring the choices up to date again and again, until all are done."""
        alias, unserved_since = self._call.entry.alias, 0.0
        for waited in polls(math.inf):
            rows = TraceRow.objects.in_bulk([choice.row.pk for choice in self.choices])
            for choice in self.choices:
                if is_wanted(row := _unless_stopped(rows.get(choice.row.pk))):
                    choice.follow(row)
            yield
            if all(choice.is_done for choice in self.choices):
                return
            if self._call.has_hung_up():
                raise Abandoned("The client closed the connection.")
            if any(row.status == Status.RUNNING for row in rows.values()) or worker_available(alias):
                unserved_since = waited
            elif waited - unserved_since > NO_WORKER_SECONDS:
                raise NotReady(f"No worker is serving the model {alias}.")

    def _end(self) -> None:
        """Stop whatever still runs. Its steps stay, unless the call is not to be kept."""
        for choice in self.choices:
            if self._call.not_kept:
                queue.remove(choice.row)
            elif not choice.is_done:
                with suppress(TraceRow.DoesNotExist):
                    queue.cancel(choice.row)

    def _news(self) -> bytes:
        return self._chunks([piece for choice in self.choices for piece in choice.news()])

    def _chunks(self, pieces: list[Json]) -> bytes:
        usage = {"usage": None} if self._asked.streams_usage else {}
        return b"".join(event(self._body("chat.completion.chunk", [piece], **usage)) for piece in pieces)

    def _body(self, kind: str, choices: list[Json], **more: Json | None) -> Json:
        row = self.choices[0].row
        head = {"id": f"chatcmpl-{row.pk}", "object": kind, "created": int(row.created_at.timestamp())}
        return {**head, "model": self._call.entry.alias, "choices": choices, **more}

    def _usage(self) -> Json:
        """As at OpenAI, the prompt counts once, however many choices there are."""
        prompt, written = len(self.choices[0].prompt_tokens), sum(len(one.steps) for one in self.choices)
        reasoning = sum(choice.reply.content_steps.start for choice in self.choices)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": written,
            "total_tokens": prompt + written,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }


def _unless_stopped(row: TraceRow | None) -> TraceRow:
    if row is None or row.status == Status.CANCELLED:
        raise HeatmapError("This call's trace was cancelled or deleted on the site.", code="cancelled")
    if row.status == Status.FAILED:
        raise InferenceFailed(row.error_message, code=row.error_code)
    return row
