"""A relayed call's answer: what the client gets of it, and what the readers keep for its traces."""

import logging
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import httpx2
import msgspec
from msgspec import Raw, Struct

from inference.errors import HeatmapError
from inference.format.readers.lenient import decode_leniently, decoder
from inference.format.readers.limits import MAX_TOKENS, Budget
from inference.format.readers.response import Entry, ParsedResponse
from inference.format.readers.servers.openai_choices import READER, Usage
from inference.params import MAX_BATCH
from inference.servers.connection import Connection, ServerFailed
from inference.servers.relaying import Opened

logger = logging.getLogger(__name__)

Fields = dict[str, Raw]
NULL = Raw(b"null")
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
# Candidates take most of a long answer's memory, so the steps after these are kept without them.
STEPS_WITH_CANDIDATES = 16_384
TOO_LONG = f"Only the first {STEPS_WITH_CANDIDATES:,} steps were kept with their candidates."


class Timings(Struct):
    """llama.cpp's counts, which end a stream even if it has no `usage`."""

    cache_n: int = 0
    prompt_n: int = 0
    predicted_n: int | None = None


class Counts(Struct):
    usage: Usage | None = None
    timings: Timings | None = None


class Answer:
    """Given the server's body or each of its events, it returns them as they would be without the site."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.choices: dict[int, ParsedResponse] = {}
        self.usage = Usage()
        self.error: HeatmapError | None = None
        self.opened: Opened | None = None
        # Of each choice of llama.cpp's: the text that no token has spelled, and tokens whose text is to come.
        self._unmatched: dict[int, tuple[str, str]] = {}

    @property
    def is_complete(self) -> bool:
        return bool(self.choices) and all(choice.is_last for choice in self.choices.values())

    def whole(self, content: bytes) -> bytes:
        """Raises for an answer that the client cannot be given."""
        assert self.opened is not None
        status = self.opened.status
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            self.error = self.connection.refusal(status, content)
            # The client would take a refusal of the site's key for one of its own.
            if self.error.code == "server_key" or status < HTTPStatus.BAD_REQUEST:
                raise self.error
            with suppress(*UNREADABLE):
                return self._scrubbed(content)
            raise RefusedInOtherWords(self.error, status)
        try:
            return self._passed(content) or content
        except UNREADABLE:
            raise self.connection.bad_answer() from None

    def event(self, event: httpx2.ServerSentEvent) -> bytes:
        """Empty for an event that was sent only because of what the site added."""
        data: bytes | None = event.data.encode()
        with suppress(*UNREADABLE):
            data = self._passed(event.data.encode())
        if data is None:
            return b""
        name = b"" if event.event == "message" else b"event: %s\n" % event.event.encode()
        return b"%sdata: %s\n\n" % (name, data.replace(b"\n", b"\ndata: "))

    def _passed(self, json: bytes) -> bytes | None:
        assert self.opened is not None
        fields: Fields = decoder(Fields).decode(json)
        if fields.get("error", NULL) != NULL:
            self.error = self.connection.stated_failure(decoder(Any).decode(fields["error"]))
            return self._scrubbed(json)
        try:
            self._keep(Raw(json))
        except (HeatmapError, *UNREADABLE):
            pass
        except Exception:
            # The client gets its answer whatever goes wrong with the site's own records.
            logger.exception("reading a relayed answer failed")
        changed = fields.copy()
        with suppress(msgspec.ValidationError):
            if "logprobs" in self.opened.added and not self._remove_logprobs(changed):
                return None
        if (
            "usage" in self.opened.added
            and changed.pop("usage", NULL) != NULL
            and _is_blank(changed, "choices")
        ):
            return None
        with suppress(KeyError, msgspec.ValidationError):
            # Its path is not for the site's users.
            name = decoder(str).decode(fields["model"])
            changed["model"] = _raw(replace(self.connection.server, name=name).public_name)
        return json if changed == fields else msgspec.json.encode(changed)

    def _remove_logprobs(self, fields: Fields) -> bool:
        """Whether anything is left to send. Ollama sends the tokens of a tool call in chunks of their own."""
        assert self.opened is not None
        kind = self.connection.server.kind
        choices: list[Fields] = decoder(list[Fields]).decode(fields.get("choices", b"[]"))
        scored = [choice for choice in choices if choice.get("logprobs", NULL) != NULL]
        if not scored:
            return True
        for choice in scored:
            choice["logprobs"] = NULL
            if kind in ("llama.cpp", "ollama"):
                del choice["logprobs"]
        fields["choices"] = _raw(choices)
        return not (kind == "ollama" and self.opened.is_stream and all(map(_says_nothing, choices)))

    def _scrubbed(self, json: bytes) -> bytes:
        def scrubbed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: scrubbed(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return list(map(scrubbed, value))
            return self.connection.scrub(value) if isinstance(value, str) else value

        return msgspec.json.encode(scrubbed(decoder(Any).decode(json)))

    def _keep(self, json: Raw) -> None:
        assert self.opened is not None
        counts: Counts = decode_leniently(json, Counts, Budget())
        if counts.usage is not None and counts.usage.completion_tokens is not None:
            self.usage = counts.usage
        elif (timings := counts.timings) is not None:
            self.usage = Usage(timings.cache_n + timings.prompt_n, timings.predicted_n)
        for piece in READER.read(decode_leniently(json, READER.shape, Budget())):
            if piece.choice is None or piece.choice >= MAX_BATCH:
                continue
            choice = self.choices.setdefault(piece.choice, ParsedResponse(piece.source, is_last=False))
            if self.opened.is_stream and self.connection.server.kind == "llama.cpp":
                self._add_held_text(piece.choice, piece)
            for entry in piece.entries[max(0, STEPS_WITH_CANDIDATES - len(choice.entries)) :]:
                entry.top_logprobs, choice.warnings = None, [TOO_LONG]
            if len(choice.text) < MAX_TOKENS:
                choice.extend(piece)
            choice.is_last = choice.is_last or piece.is_last or not self.opened.is_stream

    def _add_held_text(self, index: int, piece: ParsedResponse) -> None:
        """llama.cpp holds back text that may start a stop string. It sends that later, without its tokens."""
        said, ahead = self._unmatched.get(index, ("", ""))
        said += "".join(piece.reasoning + piece.text)
        spelled = "".join(entry.token for entry in piece.entries)
        if (spelled and said.endswith(spelled)) or piece.is_last:
            if held := said.removesuffix(spelled).removeprefix(ahead):
                piece.entries.insert(0, Entry(held))
            said = ahead = spelled = ""
        self._unmatched[index] = said, ahead + spelled


class RefusedInOtherWords(ServerFailed):
    """An error that is not JSON, such as a proxy's page. The client gets its status, in the site's words."""

    def __init__(self, error: HeatmapError, status: int) -> None:
        super().__init__(error.message, code=error.code)
        self.status = status


def _raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


def _is_blank(fields: Fields, key: str) -> bool:
    return not decoder(Any).decode(fields.get(key, NULL))


def _says_nothing(choice: Fields) -> bool:
    delta: Fields = decoder(Fields).decode(choice.get("delta", b"{}"))
    return _is_blank(choice, "finish_reason") and all(_is_blank(delta, key) for key in delta if key != "role")
