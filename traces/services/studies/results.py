"""Reading a study's cases and rows. None of this needs a worker."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from django.db.models import Count, F, Q, QuerySet
from django.db.models.expressions import OrderBy

from inference.fields import MAX_INDEX, Boolean, Choice, Integer, Text, declare
from inference.studies.rows import Row
from inference.studies.table import csv_chunks
from traces.models import Study, StudyResult
from traces.models.owned import search_words
from traces.models.text import storable
from traces.services.studies.describe import definition_of

READ_CASES = 100
SORTED_BY = ("case", "margin", "coverage", "perplexity")
WORST_FIRST = ("correct", "margin", "coverage", "-perplexity")


class ListedRow(Row, frozen=True, kw_only=True):
    """A row, with its case's text by column."""

    cells: dict[str, str]


@dataclass(frozen=True)
class RowsQuery:
    variant: int | None = declare(Integer("Only this variant's rows.", minimum=0, maximum=1000), None)
    case: int | None = declare(Integer("Only this case's rows.", minimum=0, maximum=MAX_INDEX), None)
    correct: bool | None = declare(Boolean("Only the rows that are right, or only the wrong ones."), None)
    failed: bool | None = declare(Boolean("Only the rows that failed, or only those that did not."), None)
    expected: str | None = declare(Text("Only the rows that expect this label."), None)
    predicted: str | None = declare(Text("Only the rows that predict this label."), None)
    disagree: bool = declare(
        Boolean("Only the cases for which the variants predict different labels."), False
    )
    q: str | None = declare(Text("Only the cases whose cells hold each of these words."), None)
    order: str = declare(
        Choice(
            "A leading - reverses it. Unknown values come last. worst is by margin, or else by perplexity.",
            choices=("worst", *(sign + name for name in SORTED_BY for sign in ("", "-"))),
        ),
        "case",
    )
    offset: int = declare(Integer("Skip this many rows.", minimum=0, maximum=MAX_INDEX), 0)
    limit: int = declare(Integer("The most rows to give.", minimum=1, maximum=500), 100)


@dataclass(frozen=True)
class Listing:
    """`count` is of all the rows that the filters keep."""

    rows: list[ListedRow]
    count: int


def list_rows(study: Study, query: RowsQuery) -> Listing:
    found = _filtered(study, query)
    order = map(_ordering, (*(WORST_FIRST if query.order == "worst" else [query.order]), "case", "variant"))
    page = found.order_by(*order).values_list("row", flat=True)[query.offset : query.offset + query.limit]
    rows = [msgspec.json.decode(row, type=Row) for row in page]
    columns, cases = definition_of(study).columns, _cells(study, Q(index__in={row.case for row in rows}))
    listed = [
        ListedRow(**msgspec.structs.asdict(row), cells=dict(zip(columns, cases[row.case], strict=True)))
        for row in rows
        if row.case in cases
    ]
    return Listing(listed, found.count())


def row_at(study: Study, case: int, variant: int) -> Row | None:
    stored = study.results.filter(case=case, variant=variant).values_list("row", flat=True).first()
    return None if stored is None else msgspec.json.decode(stored, type=Row)


def cells_at(study: Study, case: int) -> list[str] | None:
    return _cells(study, Q(index=case)).get(case)


def cases_of(study: Study) -> Iterator[list[str]]:
    """In order, and read a few at a time."""
    for start in range(0, study.case_count, READ_CASES):
        yield from _cells(study, Q(index__range=(start, start + READ_CASES - 1))).values()


def all_rows(study: Study) -> Iterator[tuple[list[str], Row]]:
    """The rows so far with their cases' cells, by case and then by variant, read a few at a time."""
    for start in range(0, study.case_count, READ_CASES):
        within = (start, start + READ_CASES - 1)
        stored = list(
            study.results.filter(case__range=within).order_by("case", "variant").values_list("case", "row")
        )
        cases = _cells(study, Q(index__range=within))
        yield from (
            (cases[case], msgspec.json.decode(row, type=Row)) for case, row in stored if case in cases
        )


def rows_csv(study: Study) -> Iterator[bytes]:
    return csv_chunks(definition_of(study), all_rows(study))


def _cells(study: Study, wanted: Q) -> dict[int, list[str]]:
    stored = study.cases.filter(wanted).order_by("index").values_list("index", "cells")
    return {index: msgspec.json.decode(cells) for index, cells in stored}


def _filtered(study: Study, query: RowsQuery) -> QuerySet[StudyResult]:
    wanted = {
        "variant": query.variant,
        "case": query.case,
        "correct": query.correct,
        "is_failed": query.failed,
        "expected": query.expected and storable(query.expected),
        "predicted": query.predicted and storable(query.predicted),
    }
    rows = study.results.filter(**{name: value for name, value in wanted.items() if value is not None})
    if query.disagree:
        by_case = study.results.values("case").annotate(labels=Count("predicted", distinct=True))
        rows = rows.filter(case__in=by_case.filter(labels__gt=1).values("case"))
    if words := search_words(query.q or ""):
        cases = study.cases.filter(*(Q(search_text__contains=word) for word in words))
        rows = rows.filter(case__in=cases.values("index"))
    return rows


def _ordering(name: str) -> OrderBy:
    return OrderBy(F(name.removeprefix("-")), descending=name.startswith("-"), nulls_last=True)
