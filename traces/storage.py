"""Reading and writing a trace's parts. Nothing else knows how they are laid out in the database."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import Any

from django.db import transaction
from django.db.models import OuterRef, Subquery, Sum
from django.db.models.functions import Coalesce, Length
from msgspec import Struct
from msgspec.structs import replace

from inference.format.lazy import LazyTrace, LensRanks, PackedList, item_offsets, open_probe
from inference.format.parts import FORMAT_VERSION, PART_TYPES, check_version, pack, unpack, unpacked_size
from inference.format.summary import summarize
from inference.format.trace import Choice, Info, Token, Trace
from inference.questions.parts import PART_QUESTIONS
from inference.requests import Request
from inference.servers.connection import ServerFailed
from traces.models import Part, Status, TraceRow
from traces.models.text import searchable, storable

PREVIEW_PROMPT_TOKENS = 24
PREVIEW_STEPS = 64
# For each of the two. Only an import's tokens are long enough to reach it.
PREVIEW_CHARACTERS = 800
LISTED_INFO_BYTES = 2**17
SEARCHED_CHARACTERS = 2000
TOKEN_PARTS = ("prompt_tokens", "steps")
# A list that is no larger as JSON is unpacked whole, which is several times quicker than streaming it.
WHOLE_LIST_BYTES = 2**20


class _Offsets(Struct, frozen=True):
    """Of a stored outline, only what makes long lists quick to read."""

    offsets: dict[str, list[int]] = {}


class Preview(Struct, frozen=True):
    """The end of the prompt and the first steps: what a gallery card shows."""

    prompt_tokens: list[Token]
    steps: list[Token]
    is_prompt_cut: bool
    are_steps_cut: bool

    @classmethod
    def of(cls, trace: Trace) -> "Preview":
        prompt, steps = trace.prompt_tokens[-PREVIEW_PROMPT_TOKENS:], trace.steps[:PREVIEW_STEPS]
        whole = cls(prompt, steps, len(prompt) < len(trace.prompt_tokens), len(steps) < len(trace.steps))
        return whole.shortened()

    def shortened(self, share: float = 1) -> "Preview":
        """To this share of its tokens, and to `PREVIEW_CHARACTERS`, which a stored one may pass."""
        prompt = _leading(self.prompt_tokens[::-1][: math.ceil(share * PREVIEW_PROMPT_TOKENS)])[::-1]
        steps = _leading(self.steps[: math.ceil(share * PREVIEW_STEPS)])
        is_prompt_cut = self.is_prompt_cut or prompt != self.prompt_tokens
        return Preview(prompt, steps, is_prompt_cut, self.are_steps_cut or steps != self.steps)


def _leading(tokens: list[Token]) -> list[Token]:
    """As many as fit in a preview. If not even the first does, it is cut."""
    ends = accumulate(max(len(token.text), len(token.token)) for token in tokens)
    return [token for token, end in zip(tokens, ends, strict=True) if end <= PREVIEW_CHARACTERS] or [
        replace(
            token, token=token.token[:PREVIEW_CHARACTERS], text=token.text[:PREVIEW_CHARACTERS], bytes=None
        )
        for token in tokens[:1]
    ]


STORED_TYPES: dict[str, Any] = {**PART_TYPES, "request": Request, "preview": Preview}


def part_names(row: TraceRow) -> list[str]:
    """The fields of the trace type that are stored so far."""
    stored = set(Part.objects.filter(trace=row.pk).values_list("name", flat=True))
    return [name for name in PART_TYPES if name in stored]


def read_blob(row: TraceRow, name: str) -> bytes | None:
    """A part as it is stored, gzipped."""
    return read_blobs(row, name).get(name)


def load_parts(row: TraceRow, *names: str) -> dict[str, Any]:
    """Those of the named parts that are stored so far, read in one query."""
    return {part.name: _unpack(part) for part in Part.objects.filter(trace=row, name__in=names)}


def load_part(row: TraceRow, name: str) -> Any:
    return load_parts(row, name).get(name)


def load_request(row: TraceRow) -> Request | None:
    """What was asked, seed included. An imported trace has none."""
    return load_part(row, "request")


def load_requests(trace_ids: Iterable[str]) -> dict[str, Request]:
    """By trace id, in the order in which they were queued."""
    parts = Part.objects.filter(trace__in=trace_ids, name="request").order_by("pk")
    return {part.trace_id: _unpack(part) for part in parts}


def load_trace(row: TraceRow, *extras: str) -> Trace | None:
    """The info and tokens, with the optional parts named in `extras`. None until the prompt is read."""
    parts = load_parts(row, "info", "prompt_tokens", "steps", *extras)
    return Trace(**{"steps": [], **parts}) if "info" in parts else None


def open_trace(row: TraceRow, *extras: str) -> LazyTrace | None:
    """As `load_trace`, but long lists stay packed. Of the optional parts it has `candidates` and `lens`."""
    parts: dict[str, Any] = {"steps": []}
    for name, blob in read_blobs(row, "info", "prompt_tokens", "steps", *extras).items():
        if name in ("info", "lens"):
            parts[name] = unpack(blob, LensRanks if name == "lens" else STORED_TYPES["info"])
        else:
            parts[name] = open_list(row, name, blob)
    return LazyTrace(**parts) if "info" in parts else None


def open_list(row: TraceRow, name: str, blob: bytes) -> Sequence[Any]:
    """A part that lists tokens or choices. A long one stays packed."""
    kind: Any = Choice if name == "candidates" else Token
    if unpacked_size(blob) <= WHOLE_LIST_BYTES:
        return unpack(blob, list[kind])
    outline = read_blob(row, "outline")
    return PackedList(blob, kind, unpack(outline, _Offsets).offsets.get(name) if outline else None)


def token_offsets(row: TraceRow) -> dict[str, list[int]]:
    """For the outline of an import, whose tokens never change."""
    return {name: item_offsets(blob) for name, blob in read_blobs(row, *TOKEN_PARTS).items()}


def load_tokens(row: TraceRow, name: str, start: int, end: int) -> list[Token]:
    blob = read_blob(row, name) if start < end else None
    return list(open_list(row, name, blob)[start:end]) if blob else []


def open_probes(row: TraceRow) -> dict[str, Any]:
    """The stored probes, by name, with their tables packed. They are read one at a time, to save memory."""
    return {
        name: open_probe(blob, kind.answer_type)
        for name, kind in PART_QUESTIONS.items()
        for blob in read_blobs(row, name).values()
    }


def request_among(blobs: Mapping[str, bytes]) -> Request | None:
    """As `load_request`, from what `read_blobs` gave."""
    return unpack(blobs["request"], Request) if "request" in blobs else None


def read_blobs(row: TraceRow, *names: str) -> dict[str, bytes]:
    """Those of the named parts that are stored, gzipped, in this release's format."""
    blobs = {}
    for part in Part.objects.filter(trace=row, name__in=names):
        check_version(part.version)
        blobs[part.name] = bytes(part.blob)
    return blobs


def load_previews(rows: Iterable[TraceRow], share: float = 1) -> dict[str, Preview]:
    """By trace id, in one query. A trace whose text is not complete has none."""
    parts = Part.objects.filter(trace__in=[row.pk for row in rows], name="preview")
    return {part.trace_id: _unpack(part).shortened(share) for part in parts}


def load_small_infos(rows: Iterable[TraceRow]) -> dict[str, Info]:
    """By trace id, in one query, for a list. That of a very long text is left out."""
    parts = Part.objects.filter(trace__in=[row.pk for row in rows], name="info")
    short = parts.alias(size=Length("blob")).filter(size__lte=LISTED_INFO_BYTES)
    return {
        one.trace_id: _unpack(one) for one in short if unpacked_size(bytes(one.blob)) <= LISTED_INFO_BYTES
    }


def pack_parts(**values: object) -> dict[str, bytes]:
    """Validate and compress. It is slow for a large part, so do it before a transaction begins."""
    return {name: pack(value, STORED_TYPES[name]) for name, value in values.items() if value is not None}


def pack_trace(trace: Trace) -> dict[str, bytes]:
    return pack_parts(preview=Preview.of(trace), **{name: getattr(trace, name) for name in PART_TYPES})


def write_parts(blobs: Mapping[str, Mapping[str, bytes]]) -> None:
    """Add or replace packed parts, given by trace id and then by name, and note each trace's size."""
    Part.objects.bulk_create(
        [
            Part(trace_id=trace_id, name=name, version=FORMAT_VERSION, blob=blob)
            for trace_id, parts in blobs.items()
            for name, blob in parts.items()
        ],
        update_conflicts=True,
        unique_fields=["trace", "name"],
        update_fields=["version", "blob"],
    )
    rows = TraceRow.objects.filter(pk__in=list(blobs))
    rows.update(stored_bytes=_size_of(STORED_TYPES), text_bytes=_size_of(TOKEN_PARTS))


def _size_of(names: Iterable[str]) -> Coalesce:
    parts = Part.objects.filter(trace=OuterRef("pk"), name__in=list(names)).values("trace")
    return Coalesce(Subquery(parts.annotate(size=Sum(Length("blob"))).values("size")), 0)


def listed_fields(trace: Trace) -> dict[str, Any]:
    """The columns of a row that follow from the trace's content."""
    summary = summarize(trace.steps)
    prompt = trace.info.prompt or "".join(token.text for token in trace.prompt_tokens)
    if (stated := trace.info.params or trace.info.reported) and stated.messages:
        # The newest messages, since only so much is searched.
        prompt = "\n".join(message.content for message in stated.messages)[-SEARCHED_CHARACTERS:]
    text = trace.info.text or "".join(token.text for token in trace.steps)
    return {
        "step_count": len(trace.steps),
        "total_logprob": summary.total_logprob,
        "perplexity": summary.perplexity,
        "search_text": searchable(prompt[:SEARCHED_CHARACTERS] + text[:SEARCHED_CHARACTERS]),
    }


def store_finished(
    traces: Iterable[tuple[TraceRow, Trace]], within: AbstractContextManager[None] | None = None
) -> None:
    """Save new rows for traces that need no worker, such as imports: all of them, or none.

    `within` is entered for the writing only, after the slow packing, and shares its transaction.
    """
    packed = [(row, trace, pack_trace(trace)) for row, trace in traces]
    with transaction.atomic(), within or nullcontext():
        for row, trace, _ in packed:
            info = trace.info
            for name, value in listed_fields(trace).items():
                setattr(row, name, value)
            row.status = Status.DONE
            if info.error is not None:
                row.status, row.error_code = Status.FAILED, row.error_code or ServerFailed.code
                row.error_message = storable(info.error)
            row.model_label = info.model.alias or info.model.repository or ""
            row.is_imported, row.is_from_server = info.source is not None, info.server is not None
            row.is_ablated, row.is_edited = bool(info.ablate), bool(info.edits)
            row.is_scored = info.params is not None and info.params.is_scoring
            row.save(force_insert=True)
        write_parts({row.pk: blobs for row, _, blobs in packed})


def _unpack(part: Part) -> Any:
    return unpack(bytes(part.blob), STORED_TYPES[part.name], part.version)
