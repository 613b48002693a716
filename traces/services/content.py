"""Reading a trace's stored content, for pages and the API. Get the row from `access.lookup` first."""

from dataclasses import dataclass

from inference.errors import InvalidInput
from inference.fields import MAX_INDEX, Integer, declare
from inference.format.parts import PART_TYPES, pack_chunks, unpacked_size
from inference.format.slices import part_chunks
from inference.format.trace import Info, Trace
from inference.requests import Request
from traces import storage
from traces.models import TraceRow
from traces.services.access import heavy
from traces.services.errors import Conflict, NotFound
from traces.services.outline import outline_of


@dataclass(frozen=True, kw_only=True)
class RangeQuery:
    """Optional bounds on the long lists of an answer."""

    start: int = declare(Integer("Leave out what is numbered below this.", minimum=0, maximum=MAX_INDEX), 0)
    end: int = declare(
        Integer("Leave out what is numbered this or above.", minimum=0, maximum=MAX_INDEX), MAX_INDEX
    )

    @property
    def within(self) -> range:
        return range(self.start, self.end)


@dataclass(frozen=True)
class Opening:
    """What a link preview shows. Either is None until the worker has stored it."""

    info: Info | None
    preview: storage.Preview | None


def text_so_far(row: TraceRow) -> Trace | None:
    """The info and the tokens, also of an unfinished trace. None until the prompt is read."""
    return storage.load_trace(row)


def request_of(row: TraceRow) -> Request | None:
    """What was asked, seed included. An import from another tool has none."""
    return storage.load_request(row)


def opening_of(row: TraceRow) -> Opening:
    outline = outline_of(row)
    return Opening(outline.info if outline.token_count else None, storage.load_previews([row]).get(row.pk))


def part_size(row: TraceRow, name: str) -> int:
    """As JSON; 0 if it is not stored."""
    return unpacked_size(storage.read_blob(row, name) or b"")


def stored_part(row: TraceRow, name: str) -> bytes:
    """One part as gzipped JSON."""
    if name not in PART_TYPES:
        raise NotFound(f"There is no such part. The parts are: {', '.join(PART_TYPES)}.")
    if (blob := storage.read_blob(row, name)) is not None:
        return blob
    if not row.is_finished:
        raise Conflict(f"This trace is still {row.status}, and has no {name} yet.", code="not_finished")
    raise NotFound(f"This trace has no {name}.")


def part_between(row: TraceRow, name: str, within: range) -> bytes:
    """As `stored_part`, for some of a list's items, or for a probe's readings of some tokens."""
    blob = stored_part(row, name)
    if within == range(MAX_INDEX):
        return blob
    if name == "info":
        raise InvalidInput.of("start", "info is not by token, so it takes no start or end.")
    with heavy.computing(row):
        return pack_chunks(part_chunks(blob, name, within.start, within.stop))
