"""Two stored traces, side by side."""

from urllib.parse import urlencode

from inference.compare import listings, overview
from inference.compare.alignment import Alignment
from inference.format.parts import pack_chunks, struct_chunks
from traces.models import TraceRow
from traces.services.access import heavy
from traces.services.access.lookup import open_ended


def packed_comparison(a: TraceRow, b: TraceRow, within: range) -> bytes:
    """A `Comparison` as gzipped JSON, whose lists hold these step numbers."""
    with heavy.computing(a, b):
        alignment = align(a, b)
        return pack_chunks(struct_chunks(overview(alignment), listings(alignment, within)))


def align(a: TraceRow, b: TraceRow) -> Alignment:
    return Alignment(open_ended(a, "lens"), open_ended(b, "lens"))


def compare_url(a: TraceRow, b: TraceRow, studied: int | None = None) -> str:
    """With `studied`, the page is about the token of `a` at that position."""
    about = {} if studied is None else {"studied": studied}
    return f"/compare/?{urlencode({'a': a.pk, 'b': b.pk} | about)}"
