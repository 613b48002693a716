"""The tag with which a trace's page links back to the study's row that it was opened from."""

from django import template

from traces.access.viewers import viewer_of
from traces.models import TraceRow
from traces.studies.origin import Origin, origin_of

register = template.Library()


@register.inclusion_tag("studies/parts/origin.html", takes_context=True)
def study_origin(context: template.Context, trace: TraceRow) -> dict[str, Origin | None]:
    return {"origin": origin_of(viewer_of(context["request"]), trace)}
