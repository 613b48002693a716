"""The logs of Inspect, the evaluation framework.

A sample repeats each answer in its output, in a model event and in changes to its state. Only the model
event has the request, with its long texts moved to the sample's attachments and, in newer logs, its messages
to a shared list.
"""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct, field

from inference.format.readers.lenient import decode_leniently
from inference.format.readers.limits import MAX_BYTES, BadFile, Budget, check_size
from inference.format.readers.records import Record

_ATTACHMENT = re.compile(rb'"attachment://(\w+)"')
_NULL = Raw(b"null")


class Event(Struct):
    event: str = ""
    model: str | None = None
    input: list[Raw] = []
    input_refs: list[tuple[int, int]] | None = None
    tools: Raw = _NULL
    config: Raw = _NULL
    output: Raw = _NULL


class Pool(Struct):
    messages: list[Raw] = []


class Sample(Struct):
    events: list[Event] = []
    events_data: Pool = field(default_factory=Pool)
    attachments: dict[str, Raw] = {}


def refuse_packed(data: bytes) -> None:
    """An `.eval` log is a ZIP file packed with Zstandard, which Python reads only from 3.14 on."""
    if data.startswith(b"PK\x03\x04") and re.search(rb"_epoch_\d+\.json|_journal/start\.json", data):
        raise BadFile(
            "The file is an Inspect log in the .eval format. Convert it to JSON, and import that: "
            "inspect log dump FILE.eval > log.json"
        )


def model_calls(record: Record, budget: Budget) -> Iterator[Raw]:
    """If the object is a sample: each call of a model that has logprobs, as a request beside its response."""
    if "epoch" not in record.fields or not record.holds("events", b"["):
        return
    sample = decode_leniently(record.json, Sample, budget)
    for event in sample.events:
        if event.event == "model" and b'"logprob"' in bytes(event.output):
            messages = list(event.input)
            for start, end in event.input_refs or ():
                pooled = sample.events_data.messages[start:end]
                budget.spend(len(pooled), sum(map(len, pooled)))
                messages += pooled
            check_size(sum(map(len, messages)), MAX_BYTES, "A request")
            request = {
                "model": event.model,
                "messages": messages,
                "tools": event.tools,
                "config": event.config,
            }
            call = msgspec.json.encode({"request": request, "response": event.output})
            yield _with_attachments(call, sample.attachments, budget)


def _with_attachments(json: bytes, attachments: dict[str, Raw], budget: Budget) -> Raw:
    size = sum(len(attachments.get(name.decode(), b"")) for name in _ATTACHMENT.findall(json))
    check_size(size, MAX_BYTES, "A request with its attachments")
    budget.spend(1, size)
    return Raw(_ATTACHMENT.sub(lambda found: bytes(attachments.get(found[1].decode(), found[0])), json))
