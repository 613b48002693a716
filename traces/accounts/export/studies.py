"""Restoring a study with its cases and its rows so far. A file is trusted no more than a request."""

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
from inference.format.readers.limits import BadFile, quote
from inference.studies.cases import Cases
from inference.studies.cases.table import MAX_COLUMNS
from inference.studies.definition import Definition
from inference.studies.parsing import DEFINITION_INPUT, parse_definition
from inference.studies.rows import Row
from traces.accounts.export import layout
from traces.accounts.export.copies import Copies, error_columns
from traces.accounts.export.study_table import read_table
from traces.models import Status, Study, Visibility
from traces.render.study_finding import finding
from traces.studies.describe import summary_of
from traces.studies.queue import store_rows, store_study
from traces.studies.submit import check_cases, check_size, search_text_of

# Over all the studies of one upload, whether they have been run or not.
MAX_ROWS = 100_000
ROWS_AT_ONCE = 200
ALIAS = Text(may_be_empty=False, max_length=200)


def restore_study(copies: Copies, name: str) -> None:
    bundle, stem = copies.bundle, name.removesuffix(layout.DESCRIBED)
    record = bundle.record(name, layout.StudyRecord)
    try:
        stored = (
            bundle.record(stem + layout.DEFINITION, Definition)
            if stem + layout.DEFINITION in bundle
            else None
        )
        recipe = stored.as_request() if stored else record.definition
        variants = DEFINITION_INPUT["variants"].read(recipe)
        bundle.count(record.case_count * len(variants), MAX_ROWS, "rows of studies")
        rows: Iterable[Row]
        if stored:
            cells = _read_cases(copies, stem + layout.CASES, record)
            rows = bundle.records(stem + layout.ROWS, Row)
        else:
            cells, rows = read_table(copies, stem + layout.TABLE, record)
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


def _read_cases(copies: Copies, name: str, record: layout.StudyRecord) -> list[list[str]]:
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
            and names.issuperset([row.expected, row.predicted, *(row.logprobs or ()), *(row.spellings or ())])
            and 0 <= (row.coverage or 0) <= 1
            and (row.perplexity is None or row.perplexity > 0)
        )
        if not is_sound:
            raise ValueError("The row does not fit its study.")
        yield row
