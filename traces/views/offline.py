"""A trace as one HTML file, with the answers that are kept for it so far."""

from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from msgspec import Raw

from inference.fields import query_string
from inference.questions import ENTRIES, Question
from traces.models import TraceRow
from traces.rendering.offline import BULKY_PARTS, offline_html
from traces.services.access import lookup
from traces.services.access.viewers import viewer_of
from traces.services.exports import file_name
from traces.services.questions import exported_answers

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
    for answer in exported_answers(row):
        if len(answer.json) <= room:
            room -= len(answer.json)
            yield _key(answer.question), answer.json


def _key(question: Question) -> str:
    """The request by which a view asks this, as `answerKey` in `static/js/lib/sources.js` spells it."""
    return f"{ENTRIES[type(question)].route}?{query_string(question.to_query())}"
