"""Reading a study's cases and rows. None of this needs a worker."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from django.db.models import Case, Count, F, QuerySet, When
from django.db.models.expressions import OrderBy
from django.db.models.functions import Length
from msgspec.structs import asdict, replace

from inference.errors import InvalidInput
from inference.fields import MAX_INDEX, Boolean, Choice, Integer, Text, declare
from inference.studies.rows import Row
from inference.studies.table import csv_chunks
from traces.access.viewers import Viewer
from traces.models import Study, StudyResult
from traces.models.owned import search_words
from traces.models.text import storable
from traces.studies.columns import Shown
from traces.studies.describe import shown_to

MB = 2**20
# The most that one query reads, unless a single case or row is larger.
READ_COUNT, READ_BYTES = 500, 2 * MB
PAGE_ROWS, PAGE_BYTES = 100, 16 * MB
# What an abridged row keeps of its cells together, of its spellings together, and of its tokens.
ABRIDGED_CHARACTERS, ABRIDGED_TOKENS = 10_000, 1000
SORTED_BY = ("case", "margin", "coverage", "perplexity", "probability", "worst")
# Of wrong answers the worst is the likeliest, and of the others the least likely.
DOUBT = Case(When(correct=False, then=-F("probability")), default=F("probability"))
WORST_FIRST = (F("correct"), F("margin"), F("coverage"), DOUBT, -F("perplexity"))


class ListedRow(Row, frozen=True, kw_only=True):
    """A row, with its case's text by column. `is_abridged` says that `abridge` cut something short."""

    cells: dict[str, str]
    is_abridged: bool = False


@dataclass(frozen=True)
class RowsQuery:
    variant: int | None = declare(Integer("Only this variant's rows.", minimum=0, maximum=1000), None)
    case: int | None = declare(Integer("Only this case's rows.", minimum=0, maximum=MAX_INDEX), None)
    correct: bool | None = declare(Boolean("Only the rows that are right, or only the wrong ones."), None)
    failed: bool | None = declare(Boolean("Only the rows that failed, or only those that did not."), None)
    has_answer: bool | None = declare(
        Boolean("Only the replies that have an answer, or only those with none."), None
    )
    is_cut_off: bool | None = declare(
        Boolean("Only the replies that ran out of tokens, or only the others."), None
    )
    expected: str | None = declare(Text("Only the rows that expect this label or answer."), None)
    predicted: str | None = declare(Text("Only the rows that predict this label."), None)
    disagree: bool = declare(
        Boolean("Only the cases for which the variants predict different labels, or are graded differently."),
        False,
    )
    q: str | None = declare(Text("Only the cases whose cells hold each of these words."), None)
    order: str = declare(
        Choice(
            "A leading - reverses it. Unknown values come last. worst has the wrong rows first, and "
            "goes by margin, or by the answer's probability, or else by perplexity.",
            choices=tuple(sign + name for name in SORTED_BY for sign in ("", "-")),
        ),
        "case",
    )
    offset: int = declare(Integer("Skip this many rows.", minimum=0, maximum=MAX_INDEX), 0)
    limit: int | None = declare(
        Integer(
            f"The most rows to give. Left out, {PAGE_ROWS}, or as many as fit in {PAGE_BYTES // MB} MB.",
            minimum=1,
            maximum=500,
        ),
        None,
    )
    abridge: bool = declare(Boolean("Cut very long cells and texts short, as the page does."), False)


@dataclass(frozen=True)
class Listing:
    """`count` is of all the rows that the filters keep."""

    rows: list[ListedRow]
    count: int


def list_rows(viewer: Viewer, study: Study, query: RowsQuery) -> Listing:
    """A `limit` whose rows do not fit is refused, since a caller that counts on it would skip the rest."""
    shown = shown_to(viewer, study)
    found = _filtered(study, shown, query)
    page = found.order_by(*_ordering(query.order), "case", "variant")[
        query.offset : query.offset + (query.limit or PAGE_ROWS)
    ]
    listed: list[ListedRow] = []
    size = 0
    for cells, row in _with_cases(study, page):
        one = ListedRow(
            **asdict(replace(row, listed=msgspec.UNSET)),
            cells=dict(zip(shown.definition.columns, shown.cells(cells), strict=True)),
        )
        one = _abridged(one) if query.abridge else one
        if (size := size + len(msgspec.json.encode(one))) > PAGE_BYTES and listed:
            if query.limit is None:
                break
            message = (
                f"These rows are more than {PAGE_BYTES // MB} MB, the limit for one answer. Ask for at most "
                f"{len(listed)}, or leave limit out and follow next."
            )
            raise InvalidInput.of("limit", message, code="answer_too_large")
        listed.append(one)
    return Listing(listed, found.count())


def row_at(study: Study, case: int, variant: int) -> Row | None:
    stored = study.results.filter(case=case, variant=variant).values_list("row", flat=True).first()
    return None if stored is None else msgspec.json.decode(stored, type=Row)


def cells_at(study: Study, case: int) -> list[str] | None:
    return _cells(study, [case]).get(case)


def cases_of(study: Study) -> Iterator[list[str]]:
    """In order, with every column, and read a few at a time."""
    for batch in _batches(study.cases.order_by("index").values_list("index", Length("cells"))):
        stored = study.cases.filter(index__range=(batch[0], batch[-1])).order_by("index")
        yield from map(msgspec.json.decode, stored.values_list("cells", flat=True))


def all_rows(study: Study) -> Iterator[tuple[list[str], Row]]:
    """The rows so far with all their cases' cells, by case and then by variant, read a few at a time."""
    return _with_cases(study, study.results.order_by("case", "variant"))


def variant_rows(study: Study, variant: int, first_case: int) -> Iterator[tuple[list[str], Row]]:
    """One variant's rows from a case on, with their cases' cells, read a few at a time."""
    return _with_cases(study, study.results.filter(variant=variant, case__gte=first_case).order_by("case"))


def rows_csv(viewer: Viewer, study: Study) -> Iterator[bytes]:
    shown = shown_to(viewer, study)
    return csv_chunks(shown.definition, ((shown.cells(cells), row) for cells, row in all_rows(study)))


def _with_cases(study: Study, results: QuerySet[StudyResult]) -> Iterator[tuple[list[str], Row]]:
    """Those that are deleted meanwhile are left out."""
    places = list(results.values_list("pk", "case", Length("row")))
    sizes = dict(study.cases.values_list("index", Length("cells")))
    for batch in _batches((pk, size + sizes.get(case, 0)) for pk, case, size in places):
        stored = dict(StudyResult.objects.filter(pk__in=batch).values_list("pk", "row"))
        rows = [msgspec.json.decode(stored[pk], type=Row) for pk in batch if pk in stored]
        cells = _cells(study, [row.case for row in rows])
        yield from ((cells[row.case], row) for row in rows if row.case in cells)


def _batches(sizes: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    """From keys with their sizes in bytes, the keys that are read together."""
    batch: list[int] = []
    total = 0
    for key, size in sizes:
        if batch and (total + size > READ_BYTES or len(batch) == READ_COUNT):
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch


def _cells(study: Study, indices: Sequence[int]) -> dict[int, list[str]]:
    stored = study.cases.filter(index__in=set(indices)).order_by("index").values_list("index", "cells")
    return {index: msgspec.json.decode(cells) for index, cells in stored}


def _abridged(row: ListedRow) -> ListedRow:
    short = replace(row, cells=_cut(row.cells), spellings=row.spellings and _cut(row.spellings))
    short = replace(short, answer=row.answer and _cut({"": row.answer})[""])
    if row.tokens and len(row.tokens) > ABRIDGED_TOKENS:
        tokens = row.tokens[:ABRIDGED_TOKENS]
        short = replace(short, tokens=tokens, text="".join(one.text for one in tokens if not one.special))
    return replace(short, is_abridged=short != row)


def _cut(texts: dict[str, str]) -> dict[str, str]:
    """The short ones stay whole, and the long ones share the room that is left."""
    room, lengths = ABRIDGED_CHARACTERS, sorted(map(len, texts.values()))
    for place, length in enumerate(lengths):
        if length > (most := room // (len(lengths) - place)):
            return {name: text if len(text) <= most else f"{text[:most]}…" for name, text in texts.items()}
        room -= length
    return texts


def _filtered(study: Study, shown: Shown, query: RowsQuery) -> QuerySet[StudyResult]:
    wanted = {
        "variant": query.variant,
        "case": query.case,
        "correct": query.correct,
        "is_failed": query.failed,
        "has_answer": query.has_answer,
        "is_cut_off": query.is_cut_off,
        "expected": query.expected and storable(query.expected),
        "predicted": query.predicted and storable(query.predicted),
    }
    rows = study.results.filter(**{name: value for name, value in wanted.items() if value is not None})
    if query.disagree:
        compared = "predicted" if shown.definition.labels else "correct"
        by_case = study.results.values("case").annotate(kinds=Count(compared, distinct=True))
        rows = rows.filter(case__in=by_case.filter(kinds__gt=1).values("case"))
    if words := search_words(query.q or ""):
        # The cells themselves are searched. An index would have to differ by who is asking.
        texts = (storable(" ".join(shown.cells(cells))).casefold() for cells in cases_of(study))
        rows = rows.filter(
            case__in=[case for case, text in enumerate(texts) if all(w in text for w in words)]
        )
    return rows


def _ordering(order: str) -> list[OrderBy]:
    name = order.removeprefix("-")
    keys = WORST_FIRST if name == "worst" else [F(name)]
    return [OrderBy(key, descending=name != order, nulls_last=True) for key in keys]
