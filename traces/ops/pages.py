from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST

from traces.ops.metrics import exposition
from traces.ops.snapshot import take_snapshot


@require_safe
@never_cache
def status(request: HttpRequest) -> HttpResponse:
    """Open to anyone who wonders why a trace waits. Only staff see the machines' names."""
    return render(request, "monitoring/status.html", {"snapshot": take_snapshot()})


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    token = settings.HEATMAP_METRICS_TOKEN
    has_token = token and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}")
    if not (has_token or request.user.is_staff):
        raise Http404
    return HttpResponse(exposition(), content_type=CONTENT_TYPE_LATEST)
