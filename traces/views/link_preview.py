from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from traces import storage
from traces.rendering.link_preview import link_preview_png
from traces.rendering.text import Run, runs
from traces.services.access.lookup import get_trace
from traces.services.access.viewers import viewer_of


@require_safe
def link_preview(request: HttpRequest, trace_id: str) -> HttpResponse:
    row = get_trace(viewer_of(request), trace_id)
    parts = storage.load_parts(row, "info", "preview")
    if preview := parts.get("preview"):
        shown = runs(preview.prompt_tokens, preview.steps)
        if preview.is_prompt_cut:
            shown.insert(0, Run(0, 0, "… ", None, is_prompt=True, is_special=False, is_forced=False))
        picture = link_preview_png(row.title, parts["info"], shown, is_cut=preview.are_steps_cut)
    else:
        picture = link_preview_png(row.title, parts.get("info"), [])
    # No shared cache may keep it: the trace can be made private at any time.
    caching = "private, max-age=60" if row.is_finished else "no-store"
    return HttpResponse(picture, content_type="image/png", headers={"Cache-Control": caching})
