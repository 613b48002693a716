"""A running site, from Python."""

import gzip
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from inference.errors import HeatmapError, InvalidInput
from inference.fields import describe_value
from inference.format.archive import KeptAnswer, Saved, write_archive
from inference.format.trace import Trace
from inference.requests import Request
from traces.notebook.client import Client, Failure, Wait
from traces.notebook.origins import OnSite
from traces.notebook.progress import watching
from traces.notebook.result import NotebookTrace
from traces.notebook.values import as_json, json_body

UNFINISHED = ("queued", "running")
_ID = re.compile(r"[\w-]+", re.ASCII)
_LINK = re.compile(r"/(t|s|api/traces|api/studies)/([\w-]+)(?:/|\Z)", re.ASCII)


class _Archive(msgspec.Struct):
    """`Saved`, from a site that may be of a later release and know more kinds of question."""

    trace: Trace
    title: str | None = None
    request: Request | None = None
    answers: list[msgspec.Raw] = []


def connect(url: str, token: str | None = None, *, timeout: float | None = None) -> "Site":
    """The site at `url`. `token` is an API token, and `timeout` the seconds that a call may wait."""
    site = Site(url, token, timeout=timeout)
    # A wrong address or token shows now, and not after the next cell's work.
    with site._waiting() as wait:
        site._client.json("GET", "traces/", wait, params={"mine": "true"})
    return site


class Site:
    """Every call waits until its result is there, and raises `HeatmapError` with the site's message."""

    def __init__(self, url: str, token: str | None = None, *, timeout: float | None = None) -> None:
        self._client = Client(url, token, timeout)

    @property
    def url(self) -> str:
        return self._client.url

    def trace(self, prompt: str | None = None, model: str | None = None, **fields: Any) -> NotebookTrace:
        """Make a trace there. `fields` are those of the API, `title` and `visibility` among them."""
        if not isinstance(model, str | None):
            message = "A site takes the alias of one of its models. Trace your own here, and publish that."
            raise InvalidInput.of("model", message)
        named = {
            name: value for name, value in {"prompt": prompt, "model": model}.items() if value is not None
        }
        with self._waiting() as wait:
            made = self._client.json("POST", "traces/", wait, **json_body(named | fields))
            trace_id = self._remember(made)
            try:
                state = self._until_ended(trace_id, wait)
            except (KeyboardInterrupt, TimeoutError):
                # Nobody has its link, so it would only keep the worker from others.
                with suppress(HeatmapError, TimeoutError):
                    self._client.call("POST", f"traces/{trace_id}/cancel/", Wait(0), [trace_id])
                raise
            if state["error"]:
                raise msgspec.convert(state["error"], Failure).as_error()
            return self._download(trace_id, state, wait)

    def get(self, link: str, *, manage_key: str | None = None) -> NotebookTrace:
        """A trace, by its id or link. One that is private needs its owner's token or its `manage_key`."""
        _, found_id = self._locate(link)
        if manage_key:
            self._client.manage_keys[found_id] = manage_key.strip()
        with self._waiting() as wait:
            return self._download(found_id, self._until_ended(found_id, wait), wait)

    def publish(
        self, trace: Trace, *, title: str | None = None, visibility: str | None = None
    ) -> NotebookTrace:
        """Put a trace on the site, with the answers that it has been asked for. Gives the site's copy."""
        if not isinstance(trace, Trace):
            raise InvalidInput.of("trace", f"Only a trace can be published; found {type(trace).__name__}.")
        saved = trace._saved() if isinstance(trace, NotebookTrace) else Saved(trace)
        given = {name: value for name, value in {"title": title, "visibility": visibility}.items() if value}
        file = {"file": ("trace.archive.json.gz", write_archive(saved))}
        with self._waiting() as wait:
            imported = self._client.json("POST", "imports/", wait, files=file, data=as_json(given))
            trace_id = self._remember(imported["traces"][0])
            return self._download(trace_id, self._until_ended(trace_id, wait), wait)

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Site at {self.url}>"

    @contextmanager
    def _waiting(self) -> Iterator[Wait]:
        with watching() as on_progress:
            yield Wait(self._client.timeout, on_progress)

    def _remember(self, made: dict[str, Any]) -> str:
        self._client.manage_keys[made["id"]] = made["manage_key"]
        return str(made["id"])

    def _locate(self, link: str) -> tuple[str | None, str]:
        """The kind of thing that a link names, if it says, and its id."""
        text = link.strip() if isinstance(link, str) else ""
        if _ID.fullmatch(text):
            return None, text
        parts = urlsplit(text)
        if not (found := _LINK.search(parts.path)):
            message = f"Give an id, or a link such as {self.url}t/ID/; found {describe_value(link)}."
            raise InvalidInput.of("link", message)
        if parts.netloc and parts.netloc.lower() != urlsplit(self.url).netloc.lower():
            message = f"This link is to {parts.netloc}, and not to {self.url}. Connect there, or give its id."
            raise InvalidInput.of("link", message)
        return "study" if found[1] in ("s", "api/studies") else "trace", found[2]

    def _until_ended(self, trace_id: str, wait: Wait) -> dict[str, Any]:
        """Its detail. While it runs, only the new steps are asked for."""
        route, done = f"traces/{trace_id}/", 0
        detail = state = self._client.json("GET", route, wait, [trace_id], params={"end": 0})
        total = (detail["params"] or {}).get("max_new_tokens")
        while state["status"] in UNFINISHED:
            is_generating = state["stage"] == "generating"
            wait.pause(wait.poll_seconds, _stage(state), *((done, total) if is_generating else ()))
            state = self._client.json("GET", f"{route}steps/", wait, [trace_id], params={"after": done - 1})
            done += len(state["steps"])
        return detail | state

    def _download(self, trace_id: str, state: dict[str, Any], wait: Wait) -> NotebookTrace:
        content = self._client.call("GET", f"traces/{trace_id}/archive.json.gz", wait, [trace_id]).content
        archive, answers = msgspec.json.decode(gzip.decompress(content), type=_Archive), []
        for answer in archive.answers:
            with suppress(msgspec.ValidationError):
                answers.append(msgspec.json.decode(bytes(answer), type=KeptAnswer))
        url = self._client.link(state["url"])
        if state["status"] != "done":
            warnings.warn(f"{url} has only the steps up to where it was {state['status']}.", stacklevel=3)
        saved = Saved(archive.trace, archive.title, archive.request, answers)
        return NotebookTrace._of(saved, OnSite(self._client, trace_id, url))


def _stage(state: dict[str, Any]) -> str:
    if not state["worker_available"]:
        return "Waiting for a worker that serves this model"
    if state["queue_position"]:
        return f"Number {state['queue_position']} in the queue"
    return "Waiting for the worker" if state["stage"] in (None, "queued") else str(state["stage"])
