"""A call to a model behind a server. The web process relays it, and stores its traces when it ends."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from typing import Any

import msgspec
from django.conf import settings
from django.utils import timezone

from inference.errors import HeatmapError
from inference.format.readers.response import ParsedResponse
from inference.requests import Request
from inference.servers.exchange import exchange
from inference.servers.relayed_answer import Answer, RefusedInOtherWords
from inference.servers.relayed_trace import RelayedCall
from inference.servers.relaying import check_relayable, relay
from inference.servers.supported_params import connect
from traces import storage
from traces.calls.call import Call, Reply, event
from traces.calls.errors import error_body, status_for
from traces.calls.reserving import reserve
from traces.models import Status, TraceRow
from traces.models.owned import new_id
from traces.render.facts import default_title
from traces.trace.pasted import unstated_settings

logger = logging.getLogger(__name__)

# An answer that is not streamed is silent until it is whole, so it gets this many times as long.
WHOLE_ANSWER_PATIENCE = 5
# As nginx logs it. Nobody is there to read the answer.
CLIENT_GONE = 499


def answer(call: Call) -> Reply:
    check_relayable(call.body)
    return Relay(call).reply()


class Relay:
    def __init__(self, call: Call) -> None:
        self.call, self.reservation = call, reserve(call)
        silence = settings.HEATMAP_SERVER_SECONDS * (1 if call.is_streamed else WHOLE_ANSWER_PATIENCE)
        connection = connect(call.entry, silence).connection
        sent = relay(
            call.entry, connection, self.reservation.body, needs_usage=bool(self.reservation.charges)
        )
        self.arriving: Generator[Any, None, None] = exchange(connection, sent, self._is_abandoned)
        self.answer = Answer(connection)
        # The first choice's row is made now, since a stream's header names it before it is stored.
        self.row = None if call.not_kept else call.new_row()
        self._is_cancelled = self._has_ended = False

    def reply(self) -> Reply:
        content, status = b"", CLIENT_GONE
        try:
            opened = self.answer.opened = next(self.arriving, None)
            if opened is not None and opened.is_stream:
                events = self._events()
                # Once it has started, closing it ends the call, even if no event was ever asked for.
                next(events)
                return Reply(events, self.row)
            with closing(self.arriving):
                if opened is not None and (body := next(self.arriving, None)) is not None:
                    content, status = self.answer.whole(body), opened.status
        except HeatmapError as error:
            self.answer.error = error
            status = error.status if isinstance(error, RefusedInOtherWords) else status_for(error)
            content = msgspec.json.encode(error_body(error, status))
        self._end()
        retry_after = self.answer.opened and self.answer.opened.retry_after
        return Reply(content, self.row, status, {"Retry-After": retry_after} if retry_after else {})

    def _events(self) -> Generator[bytes, None, None]:
        try:
            yield b""
            for sent in self.arriving:
                passed = self.answer.event(sent)
                if sent.data.strip() == "[DONE]" or self.answer.error:
                    # A client stops reading here, and may open the trace at once.
                    self._end()
                if passed:
                    yield passed
        except HeatmapError as error:
            self.answer.error = error
            self._end()
            yield event(error_body(error))
        except GeneratorExit:
            self._is_cancelled = True
            raise
        finally:
            self.arriving.close()
            self._end()

    def _is_abandoned(self) -> bool:
        self._is_cancelled = self._is_cancelled or self.call.has_hung_up()
        return self._is_cancelled

    def _end(self) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        with _never_failing("settling a call failed"):
            self._settle()
        row, self.row = self.row, None
        if row is not None:
            with _never_failing("recording a call failed"):
                self._store(row)
                self.row = row

    def _settle(self) -> None:
        """With no usage the reservation stays, unless the server never began an answer."""
        usage, opened, error = self.answer.usage, self.answer.opened, self.answer.error
        if usage.completion_tokens is not None:
            self.reservation.settle((usage.prompt_tokens or 0) + usage.completion_tokens)
        elif (
            opened.status >= HTTPStatus.MULTIPLE_CHOICES
            if opened
            else error and error.code != "server_timeout"
        ):
            self.reservation.settle(0)

    def _store(self, first: TraceRow) -> None:
        call, answer = self.call, self.answer
        relayed = RelayedCall(call.entry, self.reservation.body, unstated_settings("OpenAI", call.entry)[0])
        choices = [answer.choices[index] for index in sorted(answer.choices)] or [
            ParsedResponse("", is_last=False)
        ]
        rows = [first, *(call.new_row() for _ in choices[1:])]
        batch, drawn = (new_id(), None) if rows[1:] else ("", answer.usage.completion_tokens)
        pairs, cancelled = [], []
        for row, parsed in zip(rows, choices, strict=True):
            error = self._failure(parsed)
            row.error_code = error.code if error else ""
            cancelled += [row.pk] * (error is None and not parsed.is_last)
            row.title, row.created_at = default_title(relayed.params), timezone.now()
            row.batch, row.family = batch, batch or row.family
            pairs.append((row, relayed.trace(parsed, drawn, error.message if error else None)))
        request = storage.pack_parts(request=Request(relayed.params))

        @contextmanager
        def with_the_rest() -> Iterator[None]:
            yield
            storage.write_parts({row.pk: request for row in rows})
            TraceRow.objects.filter(pk__in=cancelled).update(status=Status.CANCELLED)

        storage.store_finished(pairs, within=with_the_rest())

    def _failure(self, parsed: ParsedResponse) -> HeatmapError | None:
        """None for a choice that was finished, or cancelled by the client."""
        if parsed.is_last:
            return None
        return self.answer.error or (None if self._is_cancelled else self.answer.connection.cut_short())


@contextmanager
def _never_failing(event: str) -> Iterator[None]:
    """The client gets its answer whatever goes wrong with the site's own records."""
    try:
        yield
    except Exception:
        logger.exception(event)
