"""A trace as one HTML file, with the answers that are kept for it so far."""

from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from traces.responses import HTML, download
from traces.services import exports
from traces.services.access import lookup
from traces.services.access.viewers import viewer_of


@require_safe
def offline(request: HttpRequest, trace_id: str) -> HttpResponseBase:
    row = lookup.get_trace(viewer_of(request), trace_id)
    lookup.require_ended(row)
    return download(request, row, exports.offline_page, HTML, "html")
