"""A stored study as one HTML file."""

from traces.models import Study
from traces.rendering.study_offline import study_offline_html
from traces.services.access import limits
from traces.services.access.viewers import Viewer
from traces.services.errors import Conflict
from traces.services.studies.describe import shown_to
from traces.services.studies.results import all_rows, cases_of


def offline_page(viewer: Viewer, study: Study) -> str:
    if not study.is_finished:
        raise Conflict(
            f"This study is still {study.status}. Wait until it has finished.", code="not_finished"
        )
    limits.admit_bytes(viewer, study.stored_bytes)
    rows = [row for _, row in all_rows(study)]
    shown = shown_to(viewer, study)
    return study_offline_html(study.title, shown.definition, [*map(shown.cells, cases_of(study))], rows)
