"""HTTP to one server. Every failure becomes a `ServerFailed` that holds neither its address nor its key."""

import os
import re
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec
import tenacity

from inference.catalog import Server
from inference.errors import HeatmapError
from inference.format.readers.failures import message_of, without_secrets
from inference.format.readers.lenient import decoder
from inference.format.readers.limits import quote

MAX_ANSWER_BYTES = 32 * 2**20
CONNECT_SECONDS = 10
ATTEMPTS = 3
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 20
# A server's own message may name its files, or the processes behind it.
_PLACES = re.compile(r"(?<![\w.])(?:/|[A-Z]:\\)[\w.-]+[/\\]\S+|\S*[\w\]]:\d{2,5}\b\S*")


class ServerFailed(HeatmapError):
    code = "server_error"
    # Whether the server, or a proxy before it, said that it can take no request just now.
    is_unavailable = False


class _Overloaded(ServerFailed):
    """A 429 or a 5xx, which is worth another try."""

    retry_after = 0.0


class _Envelope(msgspec.Struct):
    error: Any = None


class Connection:
    """`subject` starts every message, such as "The Ollama server behind lab"."""

    def __init__(self, server: Server, subject: str, silence_seconds: float) -> None:
        self.server, self.subject, self.silence_seconds = server, subject, silence_seconds
        self._key = os.environ.get(server.api_key_env or "", "").strip()
        # A server's own routes lie beside its /v1.
        self.root = server.url.removesuffix("/v1")
        self.v1 = server.url if urlsplit(server.url).path else f"{server.url}/v1"

    async def __aenter__(self) -> "Connection":
        if self.server.api_key_env and not re.fullmatch(r"[!-~]+", self._key):
            raise self.failure("needs a key, and this site's worker has none that it can send", "server_key")
        # The size limit counts what arrives, so that must not be compressed.
        headers = {"Accept-Encoding": "identity"}
        self._client = httpx2.AsyncClient(
            headers=headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=httpx2.Timeout(self.silence_seconds, connect=min(CONNECT_SECONDS, self.silence_seconds)),
            # A proxy that the environment names cannot reach this machine's own ports.
            trust_env=urlsplit(self.root).hostname not in ("localhost", "127.0.0.1", "::1"),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    def failure(self, what: str, code: str | None = None) -> ServerFailed:
        return ServerFailed(f"{self.subject} {what}.", code=code)

    async def call(self, url: str, body: object, shape: Any) -> Any:
        """One JSON answer, as a `shape`. With no body it is a GET."""
        async with self._open(url, body) as response:
            return self._decode(await response.aread(), shape)

    async def stream(self, url: str, body: object, shape: Any) -> AsyncIterator[Any]:
        """Each event or line of an answer, as a `shape`."""
        async with self._open(url, body) as response:
            content_type = response.headers.get("Content-Type", "")
            if "text/event-stream" in content_type:
                async for event in httpx2.EventSource(response, max_event_size=MAX_ANSWER_BYTES):
                    if event.data.strip() not in ("", "[DONE]"):
                        yield self._decode(event.data, shape)
            elif "ndjson" in content_type:
                # Not `aiter_lines`, which also breaks at characters that JSON allows inside a string.
                rest = b""
                async for block in response.aiter_bytes():
                    *lines, rest = (rest + block).split(b"\n")
                    for line in filter(bytes.strip, lines):
                        yield self._decode(line, shape)
            else:
                yield self._decode(await response.aread(), shape)

    @asynccontextmanager
    async def _open(self, url: str, body: object) -> AsyncIterator[httpx2.Response]:
        """Only the opening is retried, so no token is ever drawn twice."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Overloaded),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_pause,
            reraise=True,
        )
        with self._transport_errors_named():
            response: httpx2.Response = await retrying(self._send, url, body)
            try:
                yield response
            finally:
                await response.aclose()

    async def _send(self, url: str, body: object) -> httpx2.Response:
        request = self._client.build_request("GET" if body is None else "POST", url, json=body)
        response = await self._client.send(request, stream=True)
        too_large = self.failure(f"sent more than {MAX_ANSWER_BYTES >> 20} MB", "server_answer_too_large")
        response.stream = _Bounded(response.stream, too_large)
        if not response.is_success:
            raise self._refusal(response, await response.aread())
        return response

    def _refusal(self, response: httpx2.Response, body: bytes) -> ServerFailed:
        status = response.status_code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            # Its own words often repeat a part of the key.
            what = "refused this site's key" if self._key else "wants a key, and this site has none for it"
            return self.failure(f"{what} (HTTP {status})", "server_key")
        try:
            said = f" (HTTP {status}): {self._scrubbed(decoder(Any).decode(body))}"
        except (msgspec.DecodeError, RecursionError):
            said = f" (HTTP {status})"
        if status == HTTPStatus.NOT_FOUND:
            return self.failure(f"does not have this model, or this route{said}", "server_not_found")
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            error = _Overloaded(f"{self.subject} is limiting requests{said}.", code="server_rate_limited")
        elif response.is_server_error:
            error = _Overloaded(f"{self.subject} failed{said}.")
            error.is_unavailable = status > HTTPStatus.NOT_IMPLEMENTED
        else:
            return self.failure(f"refused the request{said}", "server_refused")
        if re.fullmatch(r"[0-9]{1,6}", seconds := response.headers.get("Retry-After", "")):
            error.retry_after = float(seconds)
        return error

    def _decode(self, json: str | bytes, shape: Any) -> Any:
        try:
            # Gemini's copy of OpenAI's route wraps an error in a list.
            found = decoder(_Envelope | list[_Envelope]).decode(json)
            if error := next((one.error for one in (found if isinstance(found, list) else [found])), None):
                raise self.failure(f"failed while it answered: {self._scrubbed(error)}")
            return decoder(shape).decode(json)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise self.failure(
                "sent an answer that is not in its kind's format", "server_bad_answer"
            ) from None

    def _scrubbed(self, error: object) -> str:
        text = message_of(error)[:2000]
        for secret in filter(None, (self._key, self.root, urlsplit(self.root).hostname)):
            text = re.sub(re.escape(secret), "…", text, flags=re.IGNORECASE)
        return quote(_PLACES.sub("…", without_secrets(text)), 300)

    @contextmanager
    def _transport_errors_named(self) -> Iterator[None]:
        """The library's own messages may hold the address, so they are not chained."""
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            why = "its certificate is not trusted" if _is_tls(error) else "the connection was refused or lost"
            raise self.failure(f"cannot be reached: {why}", "server_unreachable") from None
        except httpx2.TimeoutException:
            raise self.failure(
                f"sent nothing for {self.silence_seconds:g} seconds", "server_timeout"
            ) from None
        except httpx2.HTTPError:
            raise self.cut_short() from None

    def cut_short(self) -> ServerFailed:
        return self.failure("closed the connection before its answer was complete", "server_cut_short")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, too_large: Exception) -> None:
        self._stream, self._too_large = stream, too_large

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            if (size := size + len(block)) > MAX_ANSWER_BYTES:
                raise self._too_large
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()


def _pause(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
    return min(max(asked, tenacity.wait_exponential(FIRST_PAUSE)(state)), LONGEST_PAUSE)


def _is_tls(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, ssl.SSLCertVerificationError) or _is_tls(error.__cause__ or error.__context__)
    )
