"""A stored study as one HTML file."""

from collections.abc import Iterator

from traces.models import Study
from traces.rendering.study_offline import study_offline_chunks
from traces.services.access.viewers import Viewer
from traces.services.errors import Conflict
from traces.services.studies.describe import shown_to, summary_of
from traces.services.studies.results import all_rows, cases_of


def offline_page(viewer: Viewer, study: Study) -> Iterator[bytes]:
    if not study.is_finished:
        raise Conflict(
            f"This study is still {study.status}. Wait until it has finished.", code="not_finished"
        )
    shown = shown_to(viewer, study)
    cases, rows = map(shown.cells, cases_of(study)), (row for _, row in all_rows(study))
    return study_offline_chunks(
        study.title, shown.definition, summary_of(study), study.case_count, cases, rows
    )
