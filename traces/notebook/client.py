"""HTTP to a site. It waits out 202 and 429, and raises the site's own errors."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2
import msgspec
import tenacity

from inference.catalog.entries import is_server_url
from inference.errors import HeatmapError, InferenceFailed, InvalidInput, ModelUnavailable, Unsupported
from traces.local.runner import OnProgress
from traces.notebook.progress import progress_bar

# The site may hold a request while it waits for its turn.
SILENCE_SECONDS = 120
CONNECT_SECONDS = 10
# A restart of the site fails a few calls in a row.
ATTEMPTS = 5
FIRST_PAUSE = 0.25
# Told to come back later than this, such as tomorrow, the client gives the message and does not wait.
LONGEST_PAUSE = 600
_BUSY = ("busy", "not_ready")
_GATEWAY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
_KINDS: dict[str, type[HeatmapError]] = {
    "model_unavailable": ModelUnavailable,
    "unsupported": Unsupported,
    "inference_failed": InferenceFailed,
    "out_of_memory": InferenceFailed,
}


class Failure(msgspec.Struct):
    code: str
    message: str
    fields: dict[str, list[str]] = {}

    def as_error(self, status: int | None = None) -> HeatmapError:
        """Of the class that the same fault has in this process."""
        if status == HTTPStatus.BAD_REQUEST:
            return InvalidInput(self.message, fields=self.fields, code=self.code)
        return _KINDS.get(self.code, HeatmapError)(self.message, code=self.code)


class _Refusal(msgspec.Struct):
    error: Failure


class _Waiting(msgspec.Struct):
    message: str = "Waiting"
    progress: float = 0


class Wait:
    """One call's patience, and who hears how it is going."""

    def __init__(self, timeout: float | None, on_progress: OnProgress = lambda *_: None) -> None:
        self.timeout, self.on_progress, self._started = timeout, on_progress, time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def poll_seconds(self) -> float:
        """Often at first, since most traces take under a second."""
        return min(0.1 + self.elapsed / 10, 2)

    def pause(self, seconds: float, stage: str, done: int = 0, total: int | None = None) -> None:
        if self.timeout is not None and self.elapsed + seconds > self.timeout:
            raise TimeoutError(f"The site was not done within {self.timeout:g} s. It was at: {stage}")
        self.on_progress(stage, done, total)
        time.sleep(seconds)


class Client:
    def __init__(self, url: str, token: str | None, timeout: float | None) -> None:
        if not isinstance(url, str) or not is_server_url(url.strip()):
            raise InvalidInput.of("url", "url must be the site's address, such as http://localhost:8000.")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidInput.of("token", "token must be an API token as the site's account page gave it.")
        self.url, self.timeout = url.strip().rstrip("/") + "/", timeout
        # The keys of what was made here, by id. With no token, they alone open what is private.
        self.manage_keys: dict[str, str] = {}
        self._http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            # A proxy that the environment names cannot reach this machine's own ports.
            trust_env=urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    @contextmanager
    def waiting(self) -> Iterator[Wait]:
        with progress_bar() as on_progress:
            yield Wait(self.timeout, on_progress)

    def link(self, path: str) -> str:
        return urljoin(self.url, path)

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, wait: Wait, about: Iterable[str] = (), **content: Any) -> Any:
        response = self.call(method, path, wait, about, **content)
        try:
            return msgspec.json.decode(response.content)
        except msgspec.DecodeError:
            raise self._not_a_site(response) from None

    def call(
        self, method: str, path: str, wait: Wait, about: Iterable[str] = (), **content: Any
    ) -> httpx2.Response:
        """`path` is under /api/. `about` are the ids of the traces or studies that it concerns."""
        headers = dict(content.pop("headers", {}))
        if keys := [self.manage_keys[each] for each in about if each in self.manage_keys]:
            headers["X-Manage-Key"] = " ".join(keys)
        if method == "POST":
            # With it, a request whose answer was lost can be sent again, and makes nothing twice.
            headers["Idempotency-Key"] = secrets.token_hex(16)
        while True:
            response = self._send(method, f"api/{path}", headers, content)
            status, after = response.status_code, response.headers.get("Retry-After", "")
            seconds = max(int(after), 1) if after.isdecimal() else 1
            if status == HTTPStatus.ACCEPTED and method == "GET":
                waiting = _read(response, _Waiting) or _Waiting()
                share = round(100 * waiting.progress)
                wait.pause(seconds, waiting.message.rstrip("."), share, 100 if share else None)
                continue
            if response.is_success:
                return response
            refusal = _read(response, _Refusal)
            is_busy = status == HTTPStatus.TOO_MANY_REQUESTS or (refusal and refusal.error.code in _BUSY)
            if not is_busy or seconds > LONGEST_PAUSE:
                raise refusal.error.as_error(status) if refusal else self._not_a_site(response)
            wait.pause(seconds, refusal.error.message if refusal else "The site is busy")

    def _send(self, method: str, path: str, headers: dict[str, str], content: Any) -> httpx2.Response:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx2.TransportError)
            | tenacity.retry_if_result(lambda response: response.status_code in _GATEWAY),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(FIRST_PAUSE),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            return retrying(self._http.request, method, path, headers=headers, **content)
        except httpx2.HTTPError as error:
            message = f"{self.url} cannot be reached: {error or type(error).__name__}."
            raise HeatmapError(message, code="unavailable") from None

    def _not_a_site(self, response: httpx2.Response) -> HeatmapError:
        if response.is_redirect:
            cause = (
                f"it sends requests on to {response.headers.get('Location')}. Connect to that site instead"
            )
        else:
            cause = f"HTTP {response.status_code}, and not the API's JSON. Check the address"
        return HeatmapError(f"{self.url} did not answer as a heatmap site: {cause}.", code="unavailable")


def _read(response: httpx2.Response, kind: Any) -> Any:
    try:
        return msgspec.json.decode(response.content, type=kind)
    except msgspec.DecodeError:
        return None
