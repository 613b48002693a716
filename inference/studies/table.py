"""A study as CSV: a line for each row, with its case's cells."""

import itertools
from collections.abc import Iterable, Iterator

from inference.format.parts import CHUNK_BYTES
from inference.format.table import Cell, csv_lines, write_token
from inference.studies.cases import column_key
from inference.studies.definition import Cells, Definition
from inference.studies.rows import Row

LABELLED = ("expected", "predicted", "correct", "margin", "coverage", "top_token")
# Only where the spellings differ by case. They come last, so the other columns are where they always are.
OF_OPTIONS = ("expected_text", "predicted_text", "predicted_per_byte", "correct_per_byte")
GENERATED = ("text", "perplexity", "least_likely_token", "least_likely_logprob")
GRADED = ("expected", "answer", "correct", "probability", "is_cut_off")


def csv_chunks(definition: Definition, rows: Iterable[tuple[Cells, Row]]) -> Iterator[bytes]:
    """The file, a chunk at a time. What is unknown is left empty, and no cell can run as a formula."""
    lines = itertools.chain([header_of(definition)], (line_of(definition, cells, row) for cells, row in rows))
    guarded = (tuple(write_token(c, None) if isinstance(c, str) else c for c in line) for line in lines)
    # Without the byte order mark, Excel reads the cases' text in the wrong encoding.
    yield "\ufeff".encode()
    chunk = bytearray()
    for line in guarded:
        chunk += csv_lines([line])
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def header_of(definition: Definition) -> list[Cell]:
    """The cases' columns keep their names, so one of the study's own gives way: `result_text`."""
    taken = set(map(column_key, definition.columns))

    def own(name: str) -> str:
        return own(f"result_{name}") if column_key(name) in taken else name

    if definition.labels:
        measured = (*LABELLED, *(f"logprob_{name}" for name in definition.labels), "error", "probability")
    else:
        measured = (*(GRADED if definition.answer else ()), *GENERATED, "error")
    return [
        *map(own, ("case", "variant", "variant_name")),
        *definition.columns,
        *map(own, (*measured, *(OF_OPTIONS if definition.has_options else ()))),
    ]


def line_of(definition: Definition, cells: Cells, row: Row) -> list[Cell]:
    measured: list[Cell] = []
    correct, error = _as_number(row.correct), row.error.message if row.error else None
    if definition.labels:
        measured = [row.expected, row.predicted, correct, row.margin, row.coverage, row.top_token]
        measured += [(row.logprobs or {}).get(name) for name in definition.labels]
        measured += [error, row.probability]
    else:
        if definition.answer:
            measured = [row.expected, row.answer, correct, row.probability, _as_number(row.is_cut_off)]
        least = row.least_likely_token
        measured += [
            row.text,
            row.perplexity,
            *((least.token, least.logprob) if least else (None, None)),
            error,
        ]
    name = definition.variants[row.variant].name
    if definition.has_options:
        texts = [(row.spellings or {}).get(label or "") for label in (row.expected, row.predicted)]
        measured += [*texts, row.predicted_per_byte, _as_number(row.correct_per_byte)]
    return [row.case, row.variant, name, *cells, *measured]


def _as_number(flag: bool | None) -> int | None:
    return None if flag is None else int(flag)
