"""HTTP to one server. Every failure becomes a `ServerFailed` that holds neither its address nor its key."""

import os
import re
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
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
            raise self.failure("needs a key, and this site has none that it can send", "server_key")
        # The size limit counts what arrives, so that must not be compressed.
        headers = {"Accept-Encoding": "identity"}
        # A proxy that the environment names cannot reach this machine's own ports.
        is_remote = urlsplit(self.root).hostname not in ("localhost", "127.0.0.1", "::1")
        self._client = httpx2.AsyncClient(
            headers=headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=httpx2.Timeout(self.silence_seconds, connect=min(CONNECT_SECONDS, self.silence_seconds)),
            trust_env=is_remote,
            verify=_tls_context(is_remote),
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
    async def post(self, url: str, json: bytes, most_bytes: int) -> AsyncIterator[httpx2.Response]:
        """One try, which gives the response whatever its status."""
        with self._transport_errors_named():
            headers = {"Content-Type": "application/json"}
            async with self._client.stream("POST", url, content=json, headers=headers) as response:
                self._bound(response, most_bytes)
                yield response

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
        self._bound(response, MAX_ANSWER_BYTES)
        if not response.is_success:
            raise self.refusal(
                response.status_code, await response.aread(), response.headers.get("Retry-After", "")
            )
        return response

    def _bound(self, response: httpx2.Response, most_bytes: int) -> None:
        too_large = self.failure(f"sent more than {most_bytes >> 20} MB", "server_answer_too_large")
        response.stream = _Bounded(response.stream, most_bytes, too_large)

    def refusal(self, status: int, body: bytes, retry_after: str = "") -> ServerFailed:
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
        elif status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            error = _Overloaded(f"{self.subject} failed{said}.")
            error.is_unavailable = status > HTTPStatus.NOT_IMPLEMENTED
        else:
            return self.failure(f"refused the request{said}", "server_refused")
        if re.fullmatch(r"[0-9]{1,6}", retry_after):
            error.retry_after = float(retry_after)
        return error

    def _decode(self, json: str | bytes, shape: Any) -> Any:
        try:
            # Gemini's copy of OpenAI's route wraps an error in a list.
            found = decoder(_Envelope | list[_Envelope]).decode(json)
            if error := next((one.error for one in (found if isinstance(found, list) else [found])), None):
                raise self.stated_failure(error)
            return decoder(shape).decode(json)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise self.bad_answer() from None

    def stated_failure(self, error: object) -> ServerFailed:
        return self.failure(f"failed while it answered: {self._scrubbed(error)}")

    def bad_answer(self) -> ServerFailed:
        return self.failure("sent an answer that is not in its kind's format", "server_bad_answer")

    def _scrubbed(self, error: object) -> str:
        return quote(self.scrub(message_of(error)), 300)

    def scrub(self, text: str) -> str:
        """The start of a server's own words, without its key, its address or its paths."""
        text = text[:2000]
        for secret in filter(None, (self._key, self.root, urlsplit(self.root).hostname)):
            text = re.sub(re.escape(secret), "…", text, flags=re.IGNORECASE)
        return _PLACES.sub("…", without_secrets(text))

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
    def __init__(self, stream: Any, most_bytes: int, too_large: Exception) -> None:
        self._stream, self._most_bytes, self._too_large = stream, most_bytes, too_large

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            if (size := size + len(block)) > self._most_bytes:
                raise self._too_large
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()


@cache
def _tls_context(trust_env: bool) -> ssl.SSLContext:
    """Making one takes 30 ms, which a relayed call must not wait for."""
    return httpx2.create_ssl_context(trust_env=trust_env)


def _pause(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
    return min(max(asked, tenacity.wait_exponential(FIRST_PAUSE)(state)), LONGEST_PAUSE)


def _is_tls(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, ssl.SSLCertVerificationError) or _is_tls(error.__cause__ or error.__context__)
    )
