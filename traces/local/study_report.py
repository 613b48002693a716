"""`summary.json`: how a run of a study ended, for a script to read, and whether it passes `--fail-under`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from inference.studies.rows import RowError
from inference.studies.summary import StudySummary
from traces.local.files import write_file
from traces.render.facts import counted
from traces.render.study_finding import finding


class Report(StudySummary, frozen=True):
    """`passed` is null without `fail_under`, and `shortfalls` says in words why it is false."""

    title: str
    status: Literal["done", "failed", "cancelled"]
    error: RowError | None
    finding: str
    case_count: int
    row_count: int
    rows_done: int
    fail_under: float | None
    passed: bool | None
    shortfalls: list[str]


def report_of(
    title: str, summary: StudySummary, case_count: int, error: RowError | None, fail_under: float | None
) -> Report:
    row_count, rows_done = case_count * len(summary.variants), sum(one.rows for one in summary.variants)
    shortfalls = [] if fail_under is None else list(_shortfalls(summary, fail_under, rows_done, row_count))
    return Report(
        variants=summary.variants,
        comparisons=summary.comparisons,
        margin_edges=summary.margin_edges,
        title=title,
        status="done" if rows_done == row_count else "failed" if error else "cancelled",
        error=error,
        finding=finding(summary).headline,
        case_count=case_count,
        row_count=row_count,
        rows_done=rows_done,
        fail_under=fail_under,
        passed=None if fail_under is None else not shortfalls,
        shortfalls=shortfalls,
    )


def unstarted_report(title: str, error: RowError | None, fail_under: float | None) -> Report:
    """Of a study that was refused, or with no `error` of one that has not got as far as a row."""
    empty = report_of(title, StudySummary([], [], []), 0, error, None)
    is_gated = fail_under is not None
    return replace(
        empty,
        status="failed" if error else "cancelled",
        fail_under=fail_under,
        passed=False if is_gated else None,
        shortfalls=["The study did not finish."] if is_gated else [],
    )


def write_report(folder: Path, report: Report) -> Path:
    return write_file(folder / "summary.json", [msgspec.json.format(msgspec.json.encode(report)), b"\n"])


def _shortfalls(summary: StudySummary, least: float, rows_done: int, row_count: int) -> Iterator[str]:
    if rows_done < row_count:
        yield f"The study did not finish: it has {rows_done:,} of its {counted(row_count, 'row')}."
        return
    for variant in summary.variants:
        if variant.accuracy is None:
            yield f"“{variant.name}” has no accuracy, since no case gives an expected answer."
        elif variant.accuracy < least:
            right = f"{variant.correct:,} of {counted(variant.graded, 'case')} right"
            yield f"“{variant.name}” gets {right}, which is under {100 * least:g}%."
