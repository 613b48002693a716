"""Two stored traces, side by side."""

from dataclasses import dataclass
from urllib.parse import urlencode

from inference.compare import Comparison, compare
from traces.models import TraceRow
from traces.services.access.lookup import get_trace, load_ended
from traces.services.access.viewers import Viewer


@dataclass(frozen=True)
class Compared:
    a: TraceRow
    b: TraceRow
    comparison: Comparison


def compare_traces(viewer: Viewer, a_id: str, b_id: str) -> Compared:
    a, b = get_trace(viewer, a_id), get_trace(viewer, b_id)
    return Compared(a, b, compare(load_ended(a, "lens"), load_ended(b, "lens")))


def compare_url(a: TraceRow, b: TraceRow) -> str:
    return f"/compare/?{urlencode({'a': a.pk, 'b': b.pk})}"
