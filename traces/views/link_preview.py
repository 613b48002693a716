from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.http import require_safe

from traces.models import TraceRow
from traces.rendering.card_text import card_runs
from traces.rendering.link_preview import link_preview_png
from traces.responses import revalidated
from traces.services import content
from traces.services.access.lookup import get_trace
from traces.services.access.viewers import viewer_of


@require_safe
def link_preview(request: HttpRequest, trace_id: str) -> HttpResponseBase:
    row = get_trace(viewer_of(request), trace_id)
    return revalidated(request, [row], lambda: _picture(row))


def _picture(row: TraceRow) -> HttpResponse:
    opening = content.opening_of(row)
    if preview := opening.preview:
        shown = card_runs(preview.prompt_tokens, preview.steps, preview.is_prompt_cut, row.title)
        picture = link_preview_png(row.title, opening.info, shown, is_cut=preview.are_steps_cut)
    else:
        picture = link_preview_png(row.title, opening.info, [])
    return HttpResponse(picture, content_type="image/png")
