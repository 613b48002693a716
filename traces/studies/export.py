"""Studies in the account export, with their cases and rows. A file is trusted no more than a request."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec
from django import db
from django.conf import settings
from django.db import transaction

from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.fields import Text, without
from inference.format.bundle import Member
from inference.format.readers.limits import BadFile, quote
from inference.format.table import read_token
from inference.studies.cases import Cases
from inference.studies.cases.table import MAX_COLUMNS
from inference.studies.definition import Definition
from inference.studies.parsing import DEFINITION_INPUT, parse_definition
from inference.studies.rows import Row, RowError
from traces.access.export import (
    Copies,
    ErrorRecord,
    Index,
    OwnedRecord,
    each_row,
    error_columns,
    json_lines,
    own_ids,
)
from traces.access.viewers import Viewer
from traces.models import Status, Study, Visibility
from traces.render.study_finding import finding
from traces.studies.describe import definition_of, detail_of, summary_of
from traces.studies.queue import store_rows, store_study
from traces.studies.results import all_rows, cases_of, rows_csv
from traces.studies.submit import check_cases, check_size, search_text_of

# A study's files share a name, and differ in these endings. Release 1.1.0 wrote the first two.
DESCRIBED, TABLE, DEFINITION, CASES, ROWS = ".json", ".csv", ".definition.json", ".cases.jsonl", ".rows.jsonl"
# Over all the studies of one upload, whether they have been run or not.
MAX_ROWS = 100_000
ROWS_AT_ONCE = 200
ALIAS = Text(may_be_empty=False, max_length=200)
# A line of the CSV file starts with the case, the variant and the variant's name.
FIRST_CELL = 3


class StudyRecord(OwnedRecord, kw_only=True):
    """As much of the API's description of a study as restoring it needs."""

    status: Status
    error: ErrorRecord | None
    case_count: Index
    columns: list[str]
    definition: dict[str, Any]


def study_members(viewer: Viewer) -> Iterator[Member]:
    for study in each_row(Study, own_ids(Study, viewer)):
        definition = definition_of(study)
        files = {
            DESCRIBED: [msgspec.json.encode(detail_of(viewer, study))],
            TABLE: rows_csv(viewer, study),
            DEFINITION: [msgspec.json.encode(definition)],
            CASES: json_lines(dict(zip(definition.columns, c, strict=True)) for c in cases_of(study)),
            ROWS: json_lines(row for _, row in all_rows(study)),
        }
        for ending, chunks in files.items():
            yield Member(f"studies/study-{study.pk}{ending}", study.created_at, chunks)


def restore_study(copies: Copies, name: str) -> None:
    bundle, stem = copies.bundle, name.removesuffix(DESCRIBED)
    record = bundle.record(name, StudyRecord)
    try:
        stored = bundle.record(stem + DEFINITION, Definition) if stem + DEFINITION in bundle else None
        recipe = stored.as_request() if stored else record.definition
        variants = DEFINITION_INPUT["variants"].read(recipe)
        bundle.count(record.case_count * len(variants), MAX_ROWS, "rows of studies")
        rows: Iterable[Row]
        if stored:
            cells = _read_cases(copies, stem + CASES, record)
            rows = bundle.records(stem + ROWS, Row)
        else:
            cells, rows = _read_table(copies, stem + TABLE, record)
        cases = Cases(record.columns, cells, [f"Case {number + 1}" for number in range(len(cells))])
        definition = _checked(copies, recipe, stored, cases)
    except BadFile:
        raise
    except InvalidInput as error:
        copies.warn(record, "study", f"was not restored. {error.message}")
        return
    study = copies.new(Study, record, is_imported=True, search_text=search_text_of(definition))
    # Nobody else sees it until its rows have proved sound.
    visibility, study.visibility, study.status = study.visibility, Visibility.PRIVATE, Status.CANCELLED
    store_study(study, definition, cases.rows)
    try:
        sound = _checked_rows(rows, study, definition)
        while batch := list(islice(sound, ROWS_AT_ONCE)):
            with transaction.atomic():
                store_rows(study, batch)
        finding(summary_of(study))
    except (ArithmeticError, LookupError, TypeError, ValueError, db.DataError, db.IntegrityError) as error:
        raise BadFile(
            f"{quote(name)}: the study's rows do not fit its definition, or one is there twice."
        ) from error
    ending: dict[str, str] = {"status": Status.DONE} if study.rows_done == study.row_count else {}
    if not ending and record.status == Status.FAILED:
        ending = {"status": Status.FAILED, **error_columns(record.error)}
    Study.objects.filter(pk=study.pk).update(visibility=visibility, **ending)
    study.refresh_from_db()


def _read_cases(copies: Copies, name: str, record: StudyRecord) -> list[list[str]]:
    cases: list[list[str]] = []
    for case in islice(copies.bundle.records(name, dict[str, str]), record.case_count):
        if case.keys() != set(record.columns):
            raise BadFile(f"{quote(name)}: case {len(cases) + 1} has other columns than its study.")
        cases.append([case[column] for column in record.columns])
    return cases


def _checked(copies: Copies, recipe: dict[str, Any], stored: Definition | None, cases: Cases) -> Definition:
    """The checks that need no model, since this site may have others. Resuming it makes the rest."""
    if not cases.rows:
        raise InvalidInput("The file holds none of its cases.")
    if len(cases.columns) > MAX_COLUMNS:
        raise InvalidInput(f"It has more than {MAX_COLUMNS} columns, which is the limit.")
    aliases = [ALIAS.parse("model", variant.get("model")) for variant in recipe["variants"]]
    if any("\0" in alias for alias in aliases):
        raise InvalidInput("A model's name must be free of NUL characters.")
    unnamed = recipe | {"variants": [without(variant, ["model"]) for variant in recipe["variants"]]}
    is_limited = not copies.viewer.is_operator
    if is_limited:
        check_cases(cases)
    parsed = parse_definition(unnamed, cases, Catalog.load())
    named = [
        msgspec.structs.replace(variant, params=replace(variant.params, model=alias))
        for variant, alias in zip((stored or parsed).variants, aliases, strict=True)
    ]
    definition = msgspec.structs.replace(
        stored or parsed,
        variants=named,
        columns=parsed.columns,
        placeholders=parsed.placeholders,
        paths=parsed.paths,
        answer=parsed.answer,
        match=parsed.match,
    )
    if is_limited:
        if len(cases.rows) * len(named) > (most := settings.HEATMAP_MAX_STUDY_ROWS):
            raise InvalidInput(f"It has more than {most:,} rows, which is this site's limit.")
        check_size(definition, cases)
    return definition


def _checked_rows(rows: Iterable[Row], study: Study, definition: Definition) -> Iterator[Row]:
    names = {None, *definition.labels}
    for row in rows:
        is_sound = (
            0 <= row.case < study.case_count
            and 0 <= row.variant < study.variant_count
            and names.issuperset([row.predicted, *(row.logprobs or ()), *(row.spellings or ())])
            and (row.expected in names or definition.answer is not None)
            and 0 <= (row.probability or 0) <= 1
            and 0 <= (row.coverage or 0) <= 1
            and (row.perplexity is None or row.perplexity > 0)
        )
        if not is_sound:
            raise ValueError("The row does not fit its study.")
        yield row


def _read_table(copies: Copies, name: str, record: StudyRecord) -> tuple[list[list[str]], list[Row]]:
    """Release 1.1.0 wrote a study's cases and rows only as the lines of its CSV file.

    Returns the cases that have a row, numbered anew, and the rows of a study with labels.
    """
    labels, end = record.definition.get("labels"), FIRST_CELL + len(record.columns)
    lines = csv.reader(line.decode() for line in copies.bundle.lines(name))
    cases: list[list[str]] = []
    rows, last_case = [], None
    try:
        next(lines, None)
        for count, line in enumerate(lines):
            if count >= record.case_count * len(record.definition["variants"]) or len(line) <= end:
                raise ValueError("The line is not one of this study's.")
            cells = [read_token(cell, is_guarded=True).decode() for cell in line]
            if cells[0] != last_case:
                cases.append(cells[FIRST_CELL:end])
                last_case = cells[0]
            if isinstance(labels, dict):
                rows.append(_labelled_row(len(cases) - 1, int(cells[1]), list(labels), cells[end:]))
    except (csv.Error, msgspec.DecodeError, ValueError) as error:
        raise InvalidInput(f"Line {lines.line_num} of its CSV file cannot be read.") from error
    if cases:
        lacks = (
            "each label's likeliest spelling" if labels else "its rows' tokens, so Resume runs the rows anew"
        )
        held = f"{len(cases):,} of its {record.case_count:,} cases"
        copies.warn(
            record, "study", f"comes back with {held}. The file lacks its models' revisions, and {lacks}."
        )
    return cases, rows


def _labelled_row(case: int, variant: int, labels: list[str], cells: list[str]) -> Row:
    expected, predicted, correct, margin, coverage, top_token, *logprobs, error = cells
    if error:
        return Row(case, variant, RowError("inference_failed", error), expected or None)
    return Row(
        case,
        variant,
        expected=expected or None,
        logprobs=dict(zip(labels, map(_number, logprobs), strict=True)),
        spellings={},
        predicted=predicted or None,
        correct=correct == "1" if correct else None,
        margin=_number(margin),
        coverage=_number(coverage),
        top_token=top_token or None,
    )


def _number(cell: str) -> float | None:
    return msgspec.json.decode(cell, type=float) if cell else None
