"""A trace as one HTML file, with the detail that has been worked out for it so far."""

import gzip
from collections.abc import Iterator
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from msgspec import Raw

from inference.questions import AttentionQuestion, AttributionQuestion, Question, TrajectoriesQuestion
from traces import queue
from traces.models import TraceRow
from traces.rendering.offline import BULKY_PARTS, offline_html
from traces.services.access import lookup
from traces.services.access.viewers import viewer_of
from traces.services.exports import file_name

# A long text's matrices take megabytes each, and the file must stay one that a browser can open.
MAX_ANSWER_BYTES = 30 * 2**20


@require_safe
@never_cache
def offline(request: HttpRequest, trace_id: str) -> HttpResponse:
    row = lookup.get_trace(viewer_of(request), trace_id)
    page = offline_html(lookup.load_ended(row, *BULKY_PARTS), row.title, dict(_answers(row)))
    return HttpResponse(
        page, headers={"Content-Disposition": f'attachment; filename="{file_name(row, "html")}"'}
    )


def _answers(row: TraceRow) -> Iterator[tuple[str, Raw]]:
    room = MAX_ANSWER_BYTES
    for question, ready in queue.kept_answers(row):
        if (key := _key(question)) and len(answer := gzip.decompress(ready.blob)) <= room:
            room -= len(answer)
            yield key, Raw(answer)


def _key(question: Question) -> str | None:
    """The request by which a view asks this, as `answerKey` in `static/js/lib/sources.js` spells it."""
    query: dict[str, object]
    match question:
        case AttentionQuestion():
            route, query = "attention", {"head": question.head, "layer": question.layer}
        case TrajectoriesQuestion():
            positions = ",".join(map(str, question.positions))
            route, query = (
                "trajectories",
                {"normalize": "true" if question.normalize else None, "positions": positions},
            )
        case AttributionQuestion():
            route, query = (
                "attribution",
                {"token": question.position + 1, "versus_token_id": question.versus_token_id},
            )
        case _:
            return None
    return f"{route}/?{urlencode({name: value for name, value in query.items() if value is not None})}"
