from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from inference.fields import parse_query
from traces.conf import site_catalog
from traces.forms.trace import TraceForm
from traces.models import TraceRow
from traces.services import content
from traces.services.access import quota
from traces.services.access.viewers import viewer_of
from traces.services.gallery import ORDERINGS, GalleryQuery, list_traces


@require_safe
def gallery(request: HttpRequest) -> HttpResponse:
    viewer, query = viewer_of(request), parse_query(GalleryQuery, request.GET)
    page = list_traces(viewer, query)
    is_front_page = query == GalleryQuery()
    models = [*site_catalog().entries, query.model, *(row.model_label for row in page.rows)]
    context = {
        "viewer": viewer,
        "form": TraceForm(viewer),
        "query": query,
        "page": page,
        "usage": quota.usage_of(viewer) if query.mine else None,
        "cards": content.with_previews(page.rows),
        "models": [model for model in dict.fromkeys(models) if model],
        "orderings": ORDERINGS,
        "are_examples_coming": is_front_page
        and TraceRow.objects.unfinished().filter(is_example=True).exists(),
    }
    return render(request, "traces/gallery.html", context)
