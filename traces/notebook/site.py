"""A running site, from Python."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

from inference.errors import HeatmapError, InvalidInput
from inference.fields import describe_value
from inference.format.archive import Saved, write_archive
from inference.format.trace import Trace
from traces.notebook.client import Client, Wait
from traces.notebook.fetching import fetch_trace
from traces.notebook.result import NotebookTrace
from traces.notebook.study import NotebookStudy, fetch_study, study_body
from traces.notebook.values import as_json, json_body

_ID = re.compile(r"[\w-]+", re.ASCII)
_LINK = re.compile(r"/(t|s|api/traces|api/studies)/([\w-]+)(?:/|\Z)", re.ASCII)


def connect(url: str, token: str | None = None, *, timeout: float | None = None) -> "Site":
    """The site at `url`. `token` is an API token, and `timeout` the seconds that a call may wait."""
    site = Site(url, token, timeout=timeout)
    # A wrong address or token shows now, and not after the next cell's work.
    with site._client.waiting() as wait:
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
        with self._client.waiting() as wait:
            made = self._client.json("POST", "traces/", wait, **json_body(named | fields))
            trace_id = self._remember(made)
            try:
                return fetch_trace(self._client, trace_id, wait)
            except (KeyboardInterrupt, TimeoutError):
                # Nobody has its link, so it would only keep the worker from others.
                with suppress(HeatmapError, TimeoutError):
                    self._client.call("POST", f"traces/{trace_id}/cancel/", Wait(0), [trace_id])
                raise

    def study(
        self,
        cases: Any,
        variants: Sequence[Mapping[str, Any]],
        labels: Mapping[str, Any] | None = None,
        expected: str | None = None,
        **fields: Any,
    ) -> NotebookStudy:
        """Run every case under every variant. `fields` are `title`, `description` and `visibility`.

        Without `labels`, each reply is graded against `expected`, by the fields `answer` and `match`.
        `cases` are a data frame, a list of dicts, a dict of columns, a file's path, or a table as text.
        With `header=False`, a table's first row is a case, and its columns are `column1` and so on.
        """
        body = study_body(cases, {"variants": variants, "labels": labels, "expected": expected, **fields})
        with self._client.waiting() as wait:
            made = self._client.json("POST", "studies/", wait, **body)
            try:
                return fetch_study(self._client, self._remember(made), wait)
            except (KeyboardInterrupt, TimeoutError, HeatmapError) as error:
                link = self._client.link(made["url"])
                error.add_note(
                    f"The study is at {link}. get() fetches it; if it failed, resume() continues it."
                )
                raise

    def get(self, link: str, *, manage_key: str | None = None) -> NotebookTrace | NotebookStudy:
        """A trace or a study, by its id or link. A private one needs its owner's token or `manage_key`."""
        kind, found_id = self._locate(link)
        if manage_key:
            self._client.manage_keys[found_id] = manage_key.strip()
        with self._client.waiting() as wait:
            try:
                if kind != "study":
                    return fetch_trace(self._client, found_id, wait, may_be_partial=True)
            except HeatmapError as error:
                if kind == "trace" or error.code != "not_found":
                    raise
            try:
                return fetch_study(self._client, found_id, wait, may_be_partial=True)
            except HeatmapError as error:
                if kind == "study" or error.code != "not_found":
                    raise
                message = f"There is no trace or study {found_id} that you may see at {self.url}."
                raise HeatmapError(message, code=error.code) from None

    def resume(self, link: str, *, manage_key: str | None = None) -> NotebookStudy:
        """Run the rows that your failed or cancelled study lacks, and wait for them."""
        _, study_id = self._locate(link)
        if manage_key:
            self._client.manage_keys[study_id] = manage_key.strip()
        with self._client.waiting() as wait:
            self._client.json("POST", f"studies/{study_id}/resume/", wait, [study_id])
            return fetch_study(self._client, study_id, wait)

    def publish(
        self, trace: Trace, *, title: str | None = None, visibility: str | None = None
    ) -> NotebookTrace:
        """Put a trace on the site, with the answers that it has been asked for. Gives the site's copy."""
        if not isinstance(trace, Trace):
            raise InvalidInput.of("trace", f"Only a trace can be published; found {type(trace).__name__}.")
        saved = trace._saved() if isinstance(trace, NotebookTrace) else Saved(trace)
        given = {name: value for name, value in {"title": title, "visibility": visibility}.items() if value}
        file = {"file": ("trace.archive.json.gz", write_archive(saved))}
        with self._client.waiting() as wait:
            imported = self._client.json("POST", "imports/", wait, files=file, data=as_json(given))
            return fetch_trace(self._client, self._remember(imported["traces"][0]), wait)

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Site at {self.url}>"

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
