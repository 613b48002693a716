"""Waiting for a site's trace, and downloading it."""

import gzip
import warnings
from contextlib import suppress
from typing import Any

import msgspec

from inference.format.archive import KeptAnswer, Saved
from inference.format.trace import Trace
from inference.requests import Request
from traces.notebook.client import Client, Failure, Wait
from traces.notebook.origins import Remote
from traces.notebook.result import NotebookTrace

UNFINISHED = ("queued", "running")


class _Archive(msgspec.Struct):
    """`Saved`, from a site that may be of a later release and know more kinds of question."""

    trace: Trace
    title: str | None = None
    request: Request | None = None
    answers: list[msgspec.Raw] = []


def fetch_trace(client: Client, trace_id: str, wait: Wait, *, may_be_partial: bool = False) -> NotebookTrace:
    """A trace that failed raises its error, unless it `may_be_partial` and has some steps."""
    detail = _until_ended(client, trace_id, wait)
    if detail["error"] and not (may_be_partial and "steps" in detail["parts"]):
        raise msgspec.convert(detail["error"], Failure).as_error()
    content = client.call("GET", f"traces/{trace_id}/archive.json.gz", wait, [trace_id]).content
    archive, answers = msgspec.json.decode(gzip.decompress(content), type=_Archive), []
    for answer in archive.answers:
        with suppress(msgspec.ValidationError):
            answers.append(msgspec.json.decode(bytes(answer), type=KeptAnswer))
    url = client.link(detail["url"])
    if detail["status"] != "done":
        warnings.warn(f"{url} stopped early: its status is {detail['status']}.", stacklevel=3)
    saved = Saved(archive.trace, archive.title, archive.request, answers)
    return NotebookTrace._of(saved, Remote(client, trace_id, url))


def stage_of(state: dict[str, Any]) -> str:
    if not state["worker_available"]:
        return "Waiting for a worker that serves this model"
    if state.get("queue_position"):
        return f"Number {state['queue_position']} in the queue"
    return "Waiting for its turn" if state["stage"] in (None, "queued") else str(state["stage"])


def _until_ended(client: Client, trace_id: str, wait: Wait) -> dict[str, Any]:
    """Its detail. While it runs, only the new steps are asked for."""
    route, done = f"traces/{trace_id}/", 0
    detail = state = client.json("GET", route, wait, [trace_id], params={"end": 0})
    total = (detail["params"] or {}).get("max_new_tokens")
    while state["status"] in UNFINISHED:
        seconds = max(wait.poll_seconds, state.get("poll_seconds") or 0)
        if share := state.get("progress"):
            wait.pause(
                seconds, "probing" if state["stage"] == "probing" else "reading", round(100 * share), 100
            )
        else:
            wait.pause(seconds, stage_of(state), done, total if state["stage"] == "generating" else None)
        state = client.json("GET", f"{route}steps/", wait, [trace_id], params={"after": done - 1})
        done += len(state["steps"])
    return detail | state
