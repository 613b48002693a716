"""Where a notebook's trace came from, which is where its questions are answered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from inference.catalog import Catalog
from inference.errors import InvalidInput, Unsupported
from inference.fields import query_string
from inference.format.trace import Trace
from inference.questions import Entry, OutcomesQuestion
from inference.requests import Limits
from traces.local.runner import LocalRunner, OnProgress, answer_locally
from traces.notebook.client import Client, Wait


@cache
def shared_runner(device: str, dtype: str) -> LocalRunner:
    return LocalRunner(Catalog.load(), Limits(), device, dtype)


@dataclass(frozen=True)
class Local:
    runner: LocalRunner = field(default_factory=lambda: shared_runner("auto", "auto"))


@dataclass(frozen=True)
class Remote:
    client: Client
    id: str
    url: str


Origin = Local | Remote


def ask(entry: Entry, query: Any, traces: Sequence[tuple[Trace, Origin]], on_progress: OnProgress) -> Any:
    """The answer to a query about one trace, or about two that are in the same place."""
    here = [(trace, origin) for trace, origin in traces if isinstance(origin, Local)]
    there = [origin for _, origin in traces if isinstance(origin, Remote)]
    if not there:
        return _ask_locally(entry, query, here, on_progress)
    if here or there[0].client.url != there[-1].client.url:
        raise InvalidInput.of("other", "Both traces must have been made here, or be on the same site.")
    return _ask_site(entry, query, there, on_progress)


def _ask_locally(entry: Entry, query: Any, traces: list[tuple[Trace, Local]], on_progress: OnProgress) -> Any:
    for trace, _ in () if entry.takes_listed else traces:
        if reason := trace.info.unavailable.get(entry.question.capability):
            raise Unsupported(reason)
    question = entry.question.from_query(query, *(trace for trace, _ in traces))
    if isinstance(question, OutcomesQuestion) and traces[0][0].info.server is not None:
        return traces[0][1].runner.served_outcomes(traces[0][0], question, on_progress)
    runners = {(t.info.model.alias, t.info.model.revision): origin.runner for t, origin in traces}
    return answer_locally(question, runners, on_progress)


def _ask_site(entry: Entry, query: Any, origins: list[Remote], on_progress: OnProgress) -> Any:
    client, ids, route = origins[0].client, [origin.id for origin in origins], str(entry.route)
    if key := origins[-1].client.manage_keys.get(ids[-1]):
        client.manage_keys[ids[-1]] = key
    given = dict(parse_qsl(query_string(query)))
    params = {name: value for name, value in given.items() if f"{{{name}}}" not in route}
    if entry.traces == 1:
        route = f"traces/{ids[0]}/{route.format(**given)}"
    else:
        params |= {"a": ids[0], "b": ids[1]}
    wait = Wait(client.timeout, on_progress)
    if entry.takes_served:
        client.call("POST", route, wait, ids, params=params)
    content = client.call("GET", route, wait, ids, params=params).content
    kind = entry.question.answer_type
    return content if kind is bytes else msgspec.json.decode(content, type=kind)
