"""`POST /v1/chat/completions`: what every call goes through, whichever kind of model answers it."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from rest_framework.request import Request

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError, InvalidInput
from inference.fields import Boolean, Field, Integer, Rule, Schema, Text, by_name, expect
from inference.params import MAX_BATCH
from traces.access import limits, quota, servers
from traces.access.viewers import Viewer, token_of, viewer_as
from traces.calls import local, relay
from traces.calls.call import Call, Reply
from traces.calls.errors import CallError, openai_error
from traces.calls.places import open_place
from traces.conf import site_catalog
from traces.errors import BadCredentials, DiskFull, Forbidden, NotFound
from traces.jobs.waiting import has_hung_up
from traces.web.api import ApiView
from traces.web.openapi import Body, operation
from traces.web.parsers import CallParser
from traces.web.responses import limit_stalls

TRACE_HEADER = "X-Heatmap-Trace"


class MessageList(Rule):
    """What a message may hold is for the model, or its server, to say."""

    def parse(self, name: str, value: Any) -> Any:
        is_valid = isinstance(value, list) and all(isinstance(one, dict) for one in value)
        expect(name, value, is_valid, "a list of messages, each an object")
        return value

    def schema(self) -> Schema:
        return {"type": "array", "items": {"type": "object"}}


CALL_FIELDS = by_name(
    Field("model", Text("An id that GET /v1/models lists.")),
    Field("messages", MessageList("The conversation, in OpenAI's shape.")),
    Field("stream", Boolean("Send the answer as server-sent events."), None),
    Field("n", Integer("How many choices to make. Each is a trace.", minimum=1, maximum=MAX_BATCH), None),
)
EXAMPLE = {"model": "smollm2-135m-instruct", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4}


class ChatCompletionsView(ApiView):
    parser_classes = [CallParser]

    @classmethod
    def refuse(cls, error: HeatmapError, status: int | None = None) -> HttpResponse:
        return openai_error(error, status)

    @operation(
        "chat_completions",
        "Calls",
        {200: {"type": "object", "description": "OpenAI's chat completion, or a stream of its chunks."}},
        errors=(404, 500, 502, 504),
        error_type=CallError,
        body=Body(CALL_FIELDS, EXAMPLE, allows_unknown=True),
    )
    def post(self, request: Request) -> HttpResponseBase:
        """Answer as OpenAI's chat completions do, and keep the call as a private trace.

        The key is an API token. The X-Heatmap-Trace header has the path of the trace's page.
        """
        viewer = self._key_holder()
        with ExitStack() as held:
            held.enter_context(open_place(viewer.client))
            call = self._admit(viewer)
            reply = (local if call.entry.server is None else relay).answer(call)
            limit_stalls(request._request)
            return _response(call, reply, held)

    def _key_holder(self) -> Viewer:
        """Never a cookie's account, so that no page can make a call in a visitor's name."""
        request, fault = self.request._request, "This route needs a key, sent as Authorization: Bearer KEY."
        try:
            if token := token_of(request):
                return viewer_as(request, token.user_id)
        except BadCredentials:
            fault = "This key is not one of this site's API tokens. It may have been revoked."
        raise BadCredentials(f"{fault} Get one at {request.build_absolute_uri('/calls/')}")

    def _admit(self, viewer: Viewer) -> Call:
        given = {name: field.read(self.body) for name, field in CALL_FIELDS.items()}
        entry = _entry(given["model"])
        servers.require_access(viewer, entry)
        limits.admit_call(viewer)
        hung_up = partial(has_hung_up, self.request.META.get("gunicorn.socket"))
        return Call(
            viewer, entry, self.body, bool(given["stream"]), given["n"] or 1, _why_not_kept(viewer), hung_up
        )


def _why_not_kept(viewer: Viewer) -> str | None:
    try:
        quota.require_room(viewer, may_be_stale=True)
    except (Forbidden, DiskFull) as error:
        return error.code
    return None


def _entry(name: str) -> CatalogEntry:
    """By its alias or else by the server's own name for it, so that a client changes only its address."""
    catalog = site_catalog()
    served = (e for e in catalog.entries.values() if e.server and e.server.public_name == name)
    try:
        return catalog.entries.get(name) or next(served, None) or catalog.get(name)
    except InvalidInput:
        message = f"The model {name[:200]!r} does not exist here. GET /v1/models lists those that do."
        raise NotFound(message, code="model_not_found") from None


def _response(call: Call, reply: Reply, held: ExitStack) -> HttpResponseBase:
    kept = (
        reply.trace.get_absolute_url() if reply.trace else f"not kept: {call.not_kept or 'recording_failed'}"
    )
    headers = {"Content-Type": "application/json", **reply.headers, TRACE_HEADER: kept}
    if isinstance(reply.content, bytes):
        return HttpResponse(reply.content, status=reply.status, headers=headers)
    # nginx would otherwise hold the events back.
    headers |= {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(_Stream(reply.content, held.pop_all()), status=reply.status, headers=headers)


class _Stream:
    """Events that keep their call's place until `close`, which Django calls for any response."""

    def __init__(self, events: Generator[bytes, None, None], held: ExitStack) -> None:
        self._events = events
        held.callback(events.close)
        self.close = held.close

    def __iter__(self) -> Iterator[bytes]:
        return self._events
