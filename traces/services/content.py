"""Reading a trace's stored content, for pages and the API. Get the row from `access.lookup` first."""

from collections.abc import Iterable
from dataclasses import dataclass

from inference.format.parts import PART_TYPES
from inference.format.trace import Info, Trace
from inference.requests import Request
from traces import storage
from traces.models import TraceRow
from traces.services.errors import Conflict, NotFound


@dataclass(frozen=True)
class Opening:
    """What a link preview shows. Either is None until the worker has stored it."""

    info: Info | None
    preview: storage.Preview | None


def part_names(row: TraceRow) -> list[str]:
    return storage.part_names(row)


def text_so_far(row: TraceRow) -> Trace | None:
    """The info and the tokens, also of an unfinished trace. None until the prompt is read."""
    return storage.load_trace(row)


def request_of(row: TraceRow) -> Request | None:
    """What was asked, seed included. An import from another tool has none."""
    return storage.load_request(row)


def opening_of(row: TraceRow) -> Opening:
    parts = storage.load_parts(row, "info", "preview")
    return Opening(parts.get("info"), parts.get("preview"))


def with_previews(rows: list[TraceRow]) -> Iterable[tuple[TraceRow, storage.Preview | None]]:
    """Each row with the text of its gallery card, in one query."""
    previews = storage.load_previews(rows)
    return [(row, previews.get(row.pk)) for row in rows]


def stored_part(row: TraceRow, name: str) -> bytes:
    """One part as gzipped JSON."""
    if name not in PART_TYPES:
        raise NotFound(f"There is no such part. The parts are: {', '.join(PART_TYPES)}.")
    if (blob := storage.read_blob(row, name)) is not None:
        return blob
    if not row.is_finished:
        raise Conflict(f"This trace is still {row.status}, and has no {name} yet.", code="not_finished")
    raise NotFound(f"This trace has no {name}.")
