"""What a new study would take to store and to send, estimated before it is accepted."""

from collections import Counter
from collections.abc import Iterable

import msgspec
from django.conf import settings

from inference.errors import InvalidInput
from inference.studies.cases import Cases
from inference.studies.definition import Definition
from inference.studies.placeholders import CaseReader

MB = 2**20
# About 250,000 tokens of English. A page of rows always holds at least one case.
MAX_CASE_BYTES = MB
# Of HEATMAP_MAX_STUDY_MB, for the cases as rows.csv and rows/ repeat them under every variant.
REPEATED_SHARE = 0.25
MAX_CONFUSION_BYTES = 8 * MB
# As JSON, and without the texts that are counted apart.
ROW_BYTES, LABEL_BYTES, TOKEN_BYTES = 300, 16, 90
CHARACTERS_PER_TOKEN = 4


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
        len(cases.rows) * per_case + _scored_bytes(definition, cases),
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


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _check(field: str, subject: str, size: int, limit: float, advice: str) -> None:
    if size > limit:
        message = (
            f"{subject} would take about {size / MB:,.1f} MB, and the limit is {limit / MB:g} MB. {advice}"
        )
        raise InvalidInput.of(field, message, code="study_too_large")
