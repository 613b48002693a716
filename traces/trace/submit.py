"""Asking for new traces: one, or a batch that is decoded together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from inference.errors import InvalidInput
from inference.fields import (
    Data,
    Field,
    Fields,
    Integer,
    Rule,
    Schema,
    Text,
    by_name,
    expect,
    must_be,
    only,
    read_all,
    refuse_unknown,
)
from inference.hub.spec import ModelSpec
from inference.params import FIELDS, MAX_BATCH, MAX_SEED, Params, parse_params
from inference.plan import plan, texts_of, with_seed
from inference.requests import Request
from inference.servers.supported_params import fit
from traces.access import limits, servers
from traces.access.ownership import claim
from traces.access.sharing import SHARING_FIELDS, Sharing, parse_sharing
from traces.access.viewers import Viewer
from traces.conf import site_catalog, site_limits
from traces.models import TraceRow
from traces.models.owned import new_id
from traces.render.facts import default_title
from traces.trace import queue
from traces.trace.model_specs import spec_if_available


class Prompts(Rule):
    """A batch's list. Each entry is checked later as a `prompt`, so that its error can say which it is."""

    def parse(self, name: str, value: Any) -> Any:
        expect(name, value, isinstance(value, list), "a list of strings")
        if not 1 <= len(value) <= MAX_BATCH:
            raise InvalidInput.of(name, f"{name} must hold 1 to {MAX_BATCH} prompts; found {len(value)}.")
        return value

    def schema(self) -> Schema:
        return {
            "type": "array",
            "items": Text(may_be_empty=False).schema(),
            "minItems": 1,
            "maxItems": MAX_BATCH,
        }


TRACE_INPUT = {**FIELDS, **SHARING_FIELDS}
BATCH_INPUT = TRACE_INPUT | by_name(
    Field("prompts", Prompts("One trace for each, in place of prompt."), None),
    Field("samples", Integer("This many traces of the one prompt.", minimum=1, maximum=MAX_BATCH), None),
)


@dataclass(frozen=True)
class Created:
    row: TraceRow
    manage_key: str


def submit(viewer: Viewer, data: Data) -> Created:
    request, sharing = prepare(viewer, data)
    return enqueue(viewer, [request], sharing)[0]


def prepare(viewer: Viewer, data: Data) -> tuple[Request, Sharing]:
    """The slow part of `submit`, which checks the request and writes nothing."""
    limits.require_may_run(viewer)
    params, sharing = _parse(viewer, data, TRACE_INPUT)
    request = _request(params, data)
    check_request(request, spec_if_available(params.model))
    return request, sharing


def submit_batch(viewer: Viewer, data: Data) -> list[Created]:
    """`prompts` in place of `prompt`, or `samples` of one prompt. One fault refuses them all."""
    limits.require_may_run(viewer)
    if (data.get("prompts") is None) == (data.get("samples") is None):
        raise InvalidInput.of("prompts", "A batch takes either prompts, a list, or samples, a count.")
    if data.get("samples") is not None:
        count = BATCH_INPUT["samples"].read(data)
        params, sharing = _parse(viewer, data, BATCH_INPUT)
        check_request(_request(params, data), spec_if_available(params.model))
        members = [params] * count
    else:
        if data.get("prompt") is not None:
            raise InvalidInput.of("prompt", "Give prompts or prompt, not both.")
        prompts = BATCH_INPUT["prompts"].read(data)
        # Any sound prompt will do here: it lets the shared fields' faults be told apart from a prompt's.
        params, sharing = _parse(viewer, {**data, "prompt": "-"}, BATCH_INPUT)
        limits.admit_text(viewer, *(prompt for prompt in prompts if isinstance(prompt, str)))
        spec = spec_if_available(params.model)
        members = [_with_prompt(params, data, prompt, index, spec) for index, prompt in enumerate(prompts)]
    seeds = _seeds(params.seed or 0, len(members))
    requests = [
        _request(replace(member, seed=seed), data) for member, seed in zip(members, seeds, strict=True)
    ]
    batch = new_id()
    return enqueue(viewer, requests, sharing, batch=batch, family=batch)


def check(viewer: Viewer, data: Data) -> None:
    """Refuse what `submit` would, or `submit_batch` for `samples`, and queue nothing."""
    limits.require_may_run(viewer)
    BATCH_INPUT["samples"].read(data)
    params, _ = _parse(viewer, data, BATCH_INPUT)
    check_request(_request(params, data), spec_if_available(params.model))


def enqueue(viewer: Viewer, requests: Sequence[Request], sharing: Sharing, **columns: Any) -> list[Created]:
    """Count checked requests against the limits and queue them as one job. `columns` are for each row."""
    created = []
    for request in requests:
        owner = claim(viewer)
        title = sharing.title or default_title(request.params)
        row = TraceRow(title=title, **sharing.columns, **owner.columns, **columns)
        created.append(Created(row, owner.manage_key))
    with limits.admit(viewer, len(requests), queues=TraceRow):
        limits.check_queued_work(viewer, [str(request.params.model) for request in requests])
        servers.admit(viewer, requests)
        queue.queue_traces([(c.row, r) for c, r in zip(created, requests, strict=True)], client=viewer.client)
    return created


def check_request(request: Request, spec: ModelSpec | None) -> None:
    """The checks that need the model's tokenizer and shape, such as the prompt's length.

    Without the spec the job is still accepted: the worker may reach the model, or else says why not.
    """
    if spec is not None:
        plan(request, spec, site_limits())
    elif (entry := site_catalog().get(request.params.model)).server is not None:
        fit(request.params, entry, FIELDS)


def _parse(viewer: Viewer, data: Data, declared: Fields) -> tuple[Params, Sharing]:
    refuse_unknown(data, declared)
    params, sharing = read_all(lambda: parse_params(only(data, FIELDS)), lambda: parse_sharing(viewer, data))
    limits.admit_text(viewer, *texts_of(params).values())
    entry = site_catalog().get(params.model)
    servers.require_access(viewer, entry)
    if entry.server is not None:
        params = fit(params, entry, [name for name in data if data[name] is not None])
    return with_seed(replace(params, model=entry.alias)), sharing


def _request(params: Params, data: Data) -> Request:
    return Request(params, names_probes=data.get("probes") is not None)


def _with_prompt(shared: Params, data: Data, prompt: object, index: int, spec: ModelSpec | None) -> Params:
    try:
        params = parse_params({"prompt": prompt}, shared)
        check_request(_request(params, data), spec)
    except InvalidInput as error:
        if index == 0 and "prompt" not in error.fields:
            raise
        raise InvalidInput.of("prompts", f"prompts[{index}]: {error.message}", code=error.code) from error
    return params


def _seeds(first: int, count: int) -> range:
    if first + count - 1 > MAX_SEED:
        expected = f"at most {MAX_SEED - count + 1} for a batch of {count}, as trace i uses seed + i"
        raise must_be("seed", expected, first)
    return range(first, first + count)
