"""What a study's page and its embed are drawn from, and the one HTML file that shows it with no server."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from inference.studies.definition import Cells, Definition, texts_in
from inference.studies.rows import Row
from inference.studies.summary import LOW_COVERAGE, StudySummary, VariantSummary, summarize_rows
from traces.render.facts import counted, precision_facts
from traces.render.standalone import render_standalone, script_json
from traces.render.study_finding import caveats, finding
from traces.render.study_wording import wordings


class PageStudy(Struct, frozen=True):
    """As `static/js/pages/study/types.js` describes it."""

    id: str | None
    title: str
    caption: str
    headline: str
    is_running: bool
    recipes: list[dict[str, Any]]
    # Pairs, as JavaScript would reorder the keys of an object that are numbers.
    labels: list[tuple[str, list[str]]]
    expected: str | None
    answer: str | None
    match: str | None
    prompt_sources: list[tuple[str, ...]]
    has_options: bool
    summary: StudySummary
    low_coverage: float
    cannot_average: str | None


def study_context(
    title: str,
    definition: Definition,
    summary: StudySummary,
    case_count: int,
    *,
    study_id: str | None = None,
    is_running: bool = False,
    cannot_average: str | None = None,
) -> dict[str, Any]:
    found = finding(summary, is_running=is_running)
    models = dict.fromkeys(
        _with_precision(f"{one.model}@{one.revision[:7]}" if one.revision else one.model, one)
        for one in summary.variants
    )
    page = PageStudy(
        id=study_id,
        title=title,
        caption=" · ".join([title, counted(case_count, "case"), *models]),
        headline=found.headline,
        is_running=is_running,
        recipes=[variant.as_request() for variant in definition.variants],
        labels=list(definition.labels.items()),
        expected=definition.expected,
        answer=definition.answer,
        match=definition.match,
        prompt_sources=_prompt_sources(definition),
        has_options=definition.has_options,
        summary=StudySummary(summary.variants, summary.comparisons, summary.margin_edges),
        low_coverage=LOW_COVERAGE,
        cannot_average=cannot_average,
    )
    return {
        "title": title,
        "facts": study_facts(summary, case_count),
        "finding": found,
        "wordings": wordings(definition),
        "caveats": list(caveats(summary)),
        "warnings": definition.warnings,
        "page_study": page,
    }


def study_facts(summary: StudySummary, case_count: int) -> list[str]:
    models = dict.fromkeys(_with_precision(variant.model, variant) for variant in summary.variants)
    return ["Study", counted(case_count, "case"), counted(len(summary.variants), "variant"), *models]


def _with_precision(model: str, variant: VariantSummary) -> str:
    return ", ".join([model, *precision_facts(variant.half_precision)])


def _prompt_sources(definition: Definition) -> list[tuple[str, ...]]:
    """What the model reads of a case, in the order in which it first does: a column, and a path into it."""
    texts = (text for variant in definition.variants for _, text in texts_in(variant.params))
    sources = dict.fromkeys(definition.sources_in(*texts))
    return [(definition.columns[source.column], *source.path) for source in sources]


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
