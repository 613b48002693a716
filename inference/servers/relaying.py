"""Send an application's chat completion on to a server, with logprobs asked for where it allows that."""

import json
import re
import threading
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from itertools import starmap
from typing import Any

import httpx2
from cachetools import TTLCache

from inference.catalog import CatalogEntry
from inference.errors import InvalidInput
from inference.fields import Data, describe_value
from inference.servers.connection import MAX_ANSWER_BYTES, Connection
from inference.servers.supported_params import most_candidates

CANDIDATES = 20
# With its candidates a token takes nearly 2 KB, so this is about 150,000 of them.
MAX_RELAYED_BYTES = 256 * 2**20
REFUSING_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
# A server may be upgraded, so what it refused is tried again after a while.
REMEMBERED_SECONDS = 3600
LOGPROB_KEYS = ("logprobs", "top_logprobs", "n_probs")
LENGTH_KEYS = ("max_completion_tokens", "max_tokens", "n_predict")
# Ollama reads keys in any letter case, so another spelling of one of these would get past the site's checks.
CHECKED_KEYS = ("model", "messages", "content", "stream", "n", *LENGTH_KEYS)
TEXT_KEYS = {"type", "text", "refusal", "thinking", "cache_control"}
# What these hold is for the model to read or write, or is a label. No server is steered by it.
CONTENT_KEYS = {
    *("messages", "function", "functions", "custom", "response_format", "prediction", "stop", "logit_bias"),
    *("chat_template_kwargs", "documents", "grammar", "json_schema", "structured_outputs", "regex", "ebnf"),
    *("guided_json", "guided_choice", "guided_regex", "guided_grammar", "metadata", "user"),
}
# Routers such as OpenRouter and LiteLLM take other models, and other servers, from keys that are named so.
_REDIRECTING = re.compile(r"model|fallback|preset|(?<![a-z])lora|deployment|api.?(base|key)|base.?url")
_ADDRESS = re.compile(r"\s*[A-Za-z][\w+.-]{0,30}://")

# The additions that worked, by model and shape of request, where the first try was refused.
_working: TTLCache[tuple[object, ...], frozenset[str]] = TTLCache(1024, REMEMBERED_SECONDS)
_lock = threading.Lock()


@dataclass(frozen=True)
class Opened:
    """The start of a server's answer. `added` holds "logprobs" and "usage" if the site asked for them."""

    status: int
    is_stream: bool
    added: frozenset[str]
    retry_after: str | None


def check_relayable(body: Data) -> None:
    """Refuse what would make the server fetch something, or run something else than was checked."""
    _check_spelling("body", body)
    for name, value in body.items():
        if name != "model" and _redirects(name, value):
            raise InvalidInput.of(
                name[:100],
                f"{describe_value(name)} could make the server use another model or address than this site's "
                "operator chose, so it is not relayed. Leave it out.",
                code="unsupported_parameter",
            )
    for index, message in enumerate(body["messages"]):
        _check_spelling("messages", message)
        if any(map(_is_address, _strings(media_of(message)))):
            raise InvalidInput.of(
                "messages",
                f"messages[{index}] gives a picture or a file by its address, which the server would fetch. "
                "Send it as a data: URL.",
            )


def media_of(message: Data) -> list[Any]:
    """The parts of a message that hold more than text."""
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    return [part for part in parts if isinstance(part, dict) and part.keys() - TEXT_KEYS]


def _check_spelling(field: str, fields: Data) -> None:
    for key in fields:
        if key.casefold() in CHECKED_KEYS and key not in CHECKED_KEYS:
            raise InvalidInput.of(field, f"{describe_value(key)} must be spelled {key.casefold()}.")


def _redirects(key: str, value: Any) -> bool:
    """A flag or a number names nothing, so OpenRouter's `allow_fallbacks` passes."""
    if key in CONTENT_KEYS or not value or isinstance(value, int | float):
        return False
    if _REDIRECTING.search(key.casefold()):
        return True
    if isinstance(value, str):
        return bool(_ADDRESS.match(value))
    inner = value.items() if isinstance(value, dict) else (("", one) for one in value)
    return any(starmap(_redirects, inner))


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string in it, with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _strings(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, key)


def _is_address(keyed: tuple[str, str]) -> bool:
    key, text = keyed
    if key.casefold().endswith(("url", "uri")):
        return not text.startswith("data:")
    return key not in TEXT_KEYS and bool(_ADDRESS.match(text))


async def relay(
    entry: CatalogEntry, connection: Connection, body: Data, *, needs_usage: bool
) -> AsyncIterator[Opened | bytes | httpx2.ServerSentEvent]:
    """`Opened`, and then the answer's whole body or each of its events. An error is an answer too."""
    additions = _additions(entry, body, needs_usage)
    shape = (entry.alias, connection.server, _shape(body), *additions)
    with _lock:
        added = first = _working.get(shape, frozenset(additions))
    while True:
        sent = {**body, "model": connection.server.name}
        for name in added:
            sent |= additions[name]
        async with connection.post(
            f"{connection.v1}/chat/completions", _encoded(sent), MAX_RELAYED_BYTES
        ) as answer:
            is_stream = answer.is_success and "text/event-stream" in answer.headers.get("Content-Type", "")
            content = b"" if is_stream else await answer.aread()
            if refused := _refused(added, answer, content):
                added -= {refused}
                continue
            if answer.is_success and added != first:
                with _lock:
                    _working[shape] = added
            yield Opened(answer.status_code, is_stream, added, answer.headers.get("Retry-After"))
            if not is_stream:
                yield content
                return
            async for event in httpx2.EventSource(answer, max_event_size=MAX_ANSWER_BYTES):
                yield event
            return


def _additions(entry: CatalogEntry, body: Data, needs_usage: bool) -> dict[str, Data]:
    """A client that asks for either itself gets exactly what it asked for."""
    assert entry.server is not None
    additions: dict[str, Data] = {}
    kind, count = entry.server.kind, min(CANDIDATES, most_candidates(entry))
    if not any(map(body.get, LOGPROB_KEYS)):
        # llama.cpp refuses `logprobs` with tools in a stream. Its own name for the same works.
        is_refused = kind == "llama.cpp" and body.get("stream") and body.get("tools")
        additions["logprobs"] = (
            {"n_probs": count} if is_refused else {"logprobs": True, "top_logprobs": count}
        )
    options = body.get("stream_options") or {}
    # Ollama's count shows whether it left tokens out. llama.cpp always counts, in `timings`.
    wants_usage = (needs_usage or kind == "ollama") and kind != "llama.cpp"
    if wants_usage and body.get("stream") and isinstance(options, dict) and not options.get("include_usage"):
        additions["usage"] = {"stream_options": options | {"include_usage": True}}
    return additions


def _shape(body: Data) -> tuple[object, ...]:
    """What servers are known to refuse logprobs with."""
    has_media = any(map(media_of, body["messages"]))
    flags = (bool(body.get(key)) for key in ("stream", "tools", "functions", "response_format"))
    return (*flags, has_media, (body.get("n") or 1) > 1, str(body.get("reasoning_effort"))[:20])


def _refused(added: frozenset[str], answer: httpx2.Response, content: bytes) -> str | None:
    """The addition to leave out of the next try. A server's own failure counts only if it names logprobs."""
    blames_logprobs = answer.is_server_error and b"logprob" in content.lower()
    if not added or not (answer.status_code in REFUSING_STATUSES or blames_logprobs):
        return None
    return (
        "usage"
        if "logprobs" not in added or ("usage" in added and b"stream_options" in content)
        else "logprobs"
    )


def _encoded(body: Data) -> bytes:
    try:
        return json.dumps(body, allow_nan=False, separators=(",", ":")).encode()
    except ValueError:
        raise InvalidInput("The body holds a number that is not finite.", code="invalid_json") from None
