"""The row of a study that a trace was opened from, and how the trace's number relates to the row's."""

import math
from dataclasses import dataclass
from urllib.parse import urlencode

from traces.access.lookup import is_closed
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.models import StudyTrace, TraceRow, Visibility
from traces.render.study_finding import percent
from traces.render.text import label
from traces.studies.describe import definition_of
from traces.studies.results import row_at

# As `static/js/pages/study/rows.js` has it.
ROWS_PER_PAGE = 50


@dataclass(frozen=True)
class Origin:
    """`case` is counted from 1, and `url` is that of the page of rows that has it."""

    title: str
    url: str
    case: int
    variant: str
    explanation: str


def origin_of(viewer: Viewer, trace: TraceRow) -> Origin | None:
    """None unless the viewer may know the study's link, which is all that protects an unlisted one."""
    opened = StudyTrace.objects.filter(trace=trace).select_related("study").first()
    if opened is None:
        return None
    study = opened.study
    # Whoever opened the row had the link.
    was_given = study.visibility == Visibility.PUBLIC or viewer.owns(trace)
    if not (viewer.owns(study) or (was_given and not is_closed(study))):
        return None
    definition = definition_of(study)
    variant = definition.variants[opened.variant]
    query = {"variant": opened.variant, "order": "case", "page": opened.case // ROWS_PER_PAGE + 1}
    is_served = site_catalog().is_behind_server(variant.params.model)
    explanation = _explanation(opened, len(definition.labels.get(opened.label, ())), is_served=is_served)
    url = f"{study.get_absolute_url()}?{urlencode(query)}"
    return Origin(study.title, url, opened.case + 1, variant.name, explanation)


def _explanation(opened: StudyTrace, spellings: int, *, is_served: bool) -> str:
    name = opened.label
    row = row_at(opened.study, opened.case, opened.variant) if name else None
    if row is None or (logprob := (row.logprobs or {}).get(name)) is None:
        return ""
    given = f"There, “{name}” has a probability of {percent(math.exp(logprob))}"
    total = f"{given}, which is the sum over its {spellings} spellings." if spellings > 1 else f"{given}."
    if is_served:
        return f"{total} This trace asked the server again, and shows the start of its reply."
    if spellings == 1:
        return f"{total} If it takes several tokens here, multiply their probabilities to get that number."
    spelling = label((row.spellings or {}).get(name, name))
    return f"{total} This trace scores only the likeliest one, “{spelling}”, so its number can be lower."
