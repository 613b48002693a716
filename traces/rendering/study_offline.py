"""One HTML file that shows a study with no server."""

import secrets
from collections.abc import Iterable, Iterator, Sequence

from inference.studies.definition import Cells, Definition
from inference.studies.rows import Row
from inference.studies.summary import StudySummary, summarize_rows
from traces.rendering.standalone import render_standalone
from traces.rendering.study_page import study_context
from traces.templatetags.pages import script_json


def study_offline_html(
    title: str, definition: Definition, cases: Sequence[Cells], rows: Sequence[Row]
) -> str:
    summary = summarize_rows(definition, rows)
    return b"".join(study_offline_chunks(title, definition, summary, len(cases), cases, rows)).decode()


def study_offline_chunks(
    title: str,
    definition: Definition,
    summary: StudySummary,
    case_count: int,
    cases: Iterable[Cells],
    rows: Iterable[Row],
) -> Iterator[bytes]:
    """It holds one case or row at a time."""
    marker = secrets.token_hex()
    context = study_context(title, definition, summary, case_count)
    context |= {
        "inlined": {"columns": definition.columns, "cases": [marker], "rows": [marker]},
        "missing_rows": sum(case_count - variant.rows for variant in summary.variants),
    }
    start, *gaps = render_standalone("studies/offline.html", "study-offline", context).split(f'"{marker}"')
    yield start.encode()
    for items, after in zip((cases, rows), gaps, strict=True):
        yield from (b"," * bool(place) + script_json(item).encode() for place, item in enumerate(items))
        yield after.encode()
