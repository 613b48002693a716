"""Asking for a new study."""

from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import msgspec
from django.conf import settings

from inference.errors import InvalidInput
from inference.fields import Data, Field, Rule, Schema, Text, by_name, expect, read_all, refuse_unknown
from inference.hub.spec import ModelSpec
from inference.studies.cases import HEADER, Cases, cases_from_records, read_cases
from inference.studies.checks import check_study
from inference.studies.definition import Definition, texts_in
from inference.studies.parsing import DEFINITION_INPUT, parse_definition
from inference.studies.placeholders import CaseReader, placeholders_in
from traces.access import limits, servers
from traces.access.downloads import require_may_download
from traces.access.heavy import gate
from traces.access.lookup import is_closed
from traces.access.ownership import claim
from traces.access.sharing import SHARING_FIELDS, parse_sharing
from traces.access.viewers import Viewer
from traces.conf import site_catalog, site_limits
from traces.errors import NotFound
from traces.models import Study, Visibility
from traces.models.text import searchable
from traces.models.trace import LONG_TEXT_BYTES
from traces.render.study_wording import default_study_title
from traces.studies.describe import get_study, shown_to
from traces.studies.queue import queue_study
from traces.studies.results import cases_of
from traces.trace.model_specs import spec_if_available
from traces.web.limits import max_cases_bytes

SEARCHED_CHARACTERS = 20_000
MB = 2**20
# About 250,000 tokens of English. A page of rows always holds at least one case.
MAX_CASE_BYTES = MB
# Of HEATMAP_MAX_STUDY_MB, for the cases as rows.csv and rows/ repeat them under every variant.
REPEATED_SHARE = 0.25
MAX_CONFUSION_BYTES = 8 * MB
# As JSON, and without the texts that are counted apart.
ROW_BYTES, LABEL_BYTES, TOKEN_BYTES = 300, 16, 90
CHARACTERS_PER_TOKEN = 4


class GivenCases(Rule):
    """Its cells are checked by the reader of cases, which knows the limits."""

    def parse(self, name: str, value: Any) -> Any:
        return expect(name, value, isinstance(value, list | str), "a list of objects, or a table as text")

    def schema(self) -> Schema:
        return {"type": ["array", "string"], "items": {"type": "object"}, "minItems": 1}


STUDY_INPUT = (
    by_name(
        Field(
            "cases",
            GivenCases("An object for each case, or the text of a CSV, TSV or JSON Lines file."),
            None,
        ),
        Field("cases_from", Text("In place of cases: the id of a study whose cases to use."), None),
        HEADER,
    )
    | DEFINITION_INPUT
    | SHARING_FIELDS
)


@dataclass(frozen=True)
class Created:
    row: Study
    manage_key: str


def submit(viewer: Viewer, data: Data, file: bytes | None = None) -> Created:
    """The cases are in `data`, or else in `file`."""
    limits.check(viewer)
    cases = given_cases(viewer, data, file)
    # A study that repeats another's cases is never more open than that, unless the user says so.
    is_secret = data.get("cases_from") is not None and is_closed(get_study(viewer, data["cases_from"]))
    definition, sharing = read_all(
        lambda: checked_definition(viewer, data, cases),
        lambda: parse_sharing(viewer, data, Visibility.PRIVATE if is_secret else Visibility.UNLISTED),
    )
    owner = claim(viewer)
    study = Study(
        title=sharing.title or default_study_title(definition, len(cases.rows)),
        **sharing.columns,
        search_text=search_text_of(definition),
        **owner.columns,
    )
    costs = servers.study_costs(definition, cases.rows)
    with limits.admit(viewer, queues=Study):
        servers.spend(costs)
        queue_study(study, definition, cases.rows, client=viewer.client)
    return Created(study, owner.manage_key)


def given_cases(viewer: Viewer, data: Data, file: bytes | None) -> Cases:
    refuse_unknown(data, STUDY_INPUT)
    limits.admit_bytes(viewer, len(file or b"") + len(str(data)))
    given, source = STUDY_INPUT["cases"].read(data), STUDY_INPUT["cases_from"].read(data)
    if (count := sum(one is not None for one in (given, source, file))) != 1:
        raise InvalidInput.of(
            "cases", f"Give just one of cases, cases_from and a file; found {count or 'none'}."
        )
    most, has_header = settings.HEATMAP_MAX_STUDY_ROWS, HEADER.read(data)
    if source is not None:
        return _cases_from(viewer, get_study(viewer, source))
    if isinstance(given, list):
        return cases_from_records(given, has_header=has_header, max_cases=most)
    try:
        content = given if file is None else file
        return read_cases(
            content,
            wanted=placeholders_in(data),
            has_header=has_header,
            max_cases=most,
            max_bytes=max_cases_bytes(),
        )
    except InvalidInput as error:
        raise InvalidInput.of("cases" if file is None else "file", error.message, code=error.code) from error


def _cases_from(viewer: Viewer, study: Study) -> Cases:
    """With the columns that the viewer can read. If there are none, the cases are numbered."""
    limits.admit_bytes(viewer, study.stored_bytes)
    shown, numbers = shown_to(viewer, study), range(1, study.case_count + 1)
    places = [f"Case {number}" for number in numbers]
    if not shown.definition.columns:
        return Cases(["number"], [[str(number)] for number in numbers], places)
    rows = [shown.cells(cells) for cells in cases_of(study)]
    if len(rows) < study.case_count:
        raise NotFound("This study has just been deleted.")
    return Cases(shown.definition.columns, rows, places)


def checked_definition(viewer: Viewer, data: Data, cases: Cases) -> Definition:
    check_cases(cases)
    with gate(sum(len(cell) + 1 for cells in cases.rows for cell in cells) >= LONG_TEXT_BYTES):
        definition = parse_definition(data, cases, site_catalog())
    for variant in definition.variants:
        servers.require_access(viewer, site_catalog().get(variant.params.model))
    return check_cost(viewer, definition, cases)


def check_cost(viewer: Viewer, definition: Definition, cases: Cases) -> Definition:
    """The checks against this site's models and limits. Returns the definition with their revisions."""

    def admit(size: int) -> AbstractContextManager[None]:
        if size > limits.LONG_TEXT_BYTES:
            limits.admit_study_check(viewer, size)
        return gate(size >= LONG_TEXT_BYTES)

    checked = check_study(definition, cases, local_spec, site_limits(), admit)
    # By now each model's configuration has been read, which tells the size of one that the catalog does not.
    for alias in {variant.params.model for variant in checked.variants}.intersection(site_catalog().entries):
        require_may_download(viewer, site_catalog().get(alias))
    check_size(checked, cases)
    return checked


def local_spec(alias: str) -> ModelSpec | None:
    return None if site_catalog().is_behind_server(alias) else spec_if_available(alias)


def search_text_of(definition: Definition) -> str:
    texts = [text for variant in definition.variants for _, text in texts_in(variant.params)]
    names = [variant.name for variant in definition.variants]
    return searchable(" ".join([*names, *definition.labels, *texts])[:SEARCHED_CHARACTERS])


def check_cases(cases: Cases) -> None:
    for place, cells in zip(cases.places, cases.rows, strict=True):
        if (size := _size(cells)) > MAX_CASE_BYTES:
            message = f"{place} has {size:,} bytes, and the limit for one case is {MAX_CASE_BYTES:,}."
            raise InvalidInput.of("cases", f"{message} Shorten it, or split it.", code="case_too_large")


def check_size(definition: Definition, cases: Cases) -> None:
    variants, labels = len(definition.variants), definition.labels
    _check(
        "cases",
        f"Under {variants} variants, the rows' cases",
        variants * _size(cases.rows),
        settings.HEATMAP_MAX_STUDY_MB * MB * REPEATED_SHARE,
        "Leave out the columns that you do not need, or use fewer variants.",
    )
    # A page writes "<" as six characters.
    names = _size(list(labels)) + 5 * "".join(labels).count("<")
    _check(
        "labels",
        "The tables of expected against chosen labels",
        variants * len(labels) * names,
        MAX_CONFUSION_BYTES,
        "Give the labels shorter names.",
    )
    per_case = sum(ROW_BYTES + size for size in _measured_bytes(definition))
    _check(
        "cases",
        "This study's results",
        len(cases.rows) * per_case + _scored_bytes(definition, cases) + _expected_bytes(definition, cases),
        settings.HEATMAP_MAX_STUDY_MB * MB,
        f"Use fewer cases or variants, or {'shorter labels' if labels else 'fewer tokens'}.",
    )


def _measured_bytes(definition: Definition) -> Iterable[int]:
    """Of one row under each variant. It leaves out the text that a case fills in."""
    if definition.labels:
        size = sum(
            2 * _size(name) + max(map(_size, own)) + LABEL_BYTES for name, own in definition.labels.items()
        )
        return [size] * len(definition.variants)
    return [
        0 if one.params.is_scoring else TOKEN_BYTES * one.params.max_new_tokens for one in definition.variants
    ]


def _scored_bytes(definition: Definition, cases: Cases) -> int:
    """A variant with a continuation stores each of its tokens."""
    texts = [one.params.continuation for one in definition.variants if one.params.continuation]
    uses = Counter(definition.sources_in(*texts))
    filled = sum(
        count * len(reader.text(source))
        for reader in map(CaseReader, cases.rows if uses else ())
        for source, count in uses.items()
    )
    given_ids = sum(len(one.params.continuation_token_ids or ()) for one in definition.variants)
    tokens = (filled + len(cases.rows) * sum(map(len, texts))) // CHARACTERS_PER_TOKEN
    return TOKEN_BYTES * (tokens + len(cases.rows) * given_ids)


def _expected_bytes(definition: Definition, cases: Cases) -> int:
    """Each row of a graded study stores the answer that it expects."""
    expected = map(definition.expected_of, cases.rows if definition.answer else ())
    return len(definition.variants) * sum(map(_size, expected))


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _check(field: str, subject: str, size: int, limit: float, advice: str) -> None:
    if size > limit:
        message = (
            f"{subject} would take about {size / MB:,.1f} MB, and the limit is {limit / MB:g} MB. {advice}"
        )
        raise InvalidInput.of(field, message, code="study_too_large")
