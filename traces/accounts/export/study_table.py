"""A study in a ZIP file of release 1.1.0, which has its cases and rows only as the lines of `rows.csv`."""

import csv

import msgspec

from inference.errors import InvalidInput
from inference.format.table import read_token
from inference.studies.rows import Row, RowError
from traces.accounts.export.copies import Copies
from traces.accounts.export.layout import StudyRecord

# A line starts with the case, the variant and the variant's name.
FIRST_CELL = 3


def read_table(copies: Copies, name: str, record: StudyRecord) -> tuple[list[list[str]], list[Row]]:
    """The cases that have a row, numbered anew, and the rows of a study with labels."""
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
