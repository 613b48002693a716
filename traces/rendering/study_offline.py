"""One HTML file that shows a study with no server."""

from collections.abc import Sequence

from inference.studies.definition import Cells, Definition
from inference.studies.rows import Row
from inference.studies.summary import summarize_rows
from traces.rendering.standalone import render_standalone
from traces.rendering.study_page import study_context


def study_offline_html(
    title: str, definition: Definition, cases: Sequence[Cells], rows: Sequence[Row]
) -> str:
    context = study_context(title, definition, summarize_rows(definition, rows), len(cases))
    context |= {
        "inlined": {"columns": definition.columns, "cases": cases, "rows": rows},
        "missing_rows": len(cases) * len(definition.variants) - len(rows),
    }
    return render_standalone("studies/offline.html", "study-offline", context)
