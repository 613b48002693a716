from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from inference.fields import Choice, declare, parse_query
from traces.access import quota
from traces.access.kinds import KINDS, cards_of
from traces.access.viewers import viewer_of
from traces.conf import site_catalog
from traces.gallery.examples.showcase import showcase_of_examples
from traces.models import TraceRow
from traces.trace.forms import TraceForm
from traces.web.lists import ORDERINGS, GalleryPage, GalleryQuery, list_mixed

KIND_LABELS = {"all": "All kinds"} | {kind.plural: kind.plural.capitalize() for kind in KINDS}


@dataclass(frozen=True, kw_only=True)
class MixedQuery(GalleryQuery):
    kind: str = declare(Choice(choices=tuple(KIND_LABELS)), "all")


@require_safe
def gallery(request: HttpRequest) -> HttpResponse:
    viewer, query = viewer_of(request), parse_query(MixedQuery, request.GET)
    kinds = [kind for kind in KINDS if query.kind in ("all", kind.plural)]
    is_closed = not (query.mine or viewer.may_browse)
    page = GalleryPage([], 1, has_next=False) if is_closed else list_mixed(kinds, viewer, query)
    showcase = showcase_of_examples() if query == MixedQuery() and not is_closed else None
    rows = dict.fromkeys([showcase.tour, *page.rows] if showcase and showcase.tour else page.rows)
    labels = (row.model_label for row in page.rows if isinstance(row, TraceRow))
    context = {
        "viewer": viewer,
        "form": TraceForm(viewer),
        "query": query,
        "page": page,
        "is_closed": is_closed,
        "usage": quota.usage_of(viewer) if query.mine else None,
        "cards": cards_of(list(rows)),
        "showcase": showcase,
        "models": [
            model for model in dict.fromkeys([*site_catalog().entries, query.model, *labels]) if model
        ],
        "kinds": KIND_LABELS,
        "orderings": ORDERINGS,
    }
    return render(request, "traces/gallery.html", context)
