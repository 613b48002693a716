"""A study with no server: read from a file, run in this process, and written to a folder."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inference.errors import HeatmapError, InvalidInput
from inference.fields import expect, refuse_unknown
from inference.format.readers.records import read_json
from inference.hub.spec import ModelSpec, read_spec
from inference.servers.outages import TRANSIENT, pause_after
from inference.studies.cases import HEADER, MAX_BYTES, Cases, cases_from_records, read_cases
from inference.studies.checks import check_study
from inference.studies.definition import Cells, Definition
from inference.studies.order import portions
from inference.studies.parsing import DEFINITION_INPUT, in_variant, parse_definition
from inference.studies.placeholders import placeholders_in
from inference.studies.rows import Row, RowError
from inference.studies.summary import summarize_rows
from inference.studies.table import csv_chunks
from traces.local.files import write_file
from traces.local.runner import LocalRunner, OnProgress
from traces.local.study_report import Report, report_of, write_report
from traces.render.study_page import study_offline_html

# The last two mean nothing here, but a request for the API runs as it is.
STUDY_FIELDS = ("cases", "header", *DEFINITION_INPUT, "title", "description", "visibility")
# The cases that the engine is given at once. The variants are never further apart than this.
SLICE_CASES = 128


@dataclass(frozen=True)
class LocalStudy:
    title: str
    definition: Definition
    cases: Sequence[Cells]

    def run(self, runner: LocalRunner, on_progress: OnProgress) -> Iterator[Row]:
        aliases, done = [str(variant.params.model) for variant in self.definition.variants], 0
        failing_since: float | None = None
        for variant, cases in portions(aliases, len(self.cases), lambda _: SLICE_CASES):
            left = {case: self.cases[case] for case in cases}
            while left:
                try:
                    for rows in runner.rows(self.definition, variant, list(left.items()), on_progress):
                        for row in rows:
                            del left[row.case]
                        done, failing_since = done + len(rows), None
                        on_progress("studying", done, len(self.cases) * len(aliases))
                        yield from rows
                except HeatmapError as error:
                    # A server that has not answered once was probably never started.
                    if error.code not in TRANSIENT or (error.code == "server_unreachable" and not done):
                        raise
                    failing_since = failing_since or time.monotonic()
                    on_progress("retrying", done, len(self.cases) * len(aliases))
                    time.sleep(pause_after(error, time.monotonic() - failing_since))

    def report(
        self, rows: Sequence[Row], error: RowError | None = None, fail_under: float | None = None
    ) -> Report:
        return report_of(
            self.title, summarize_rows(self.definition, rows), len(self.cases), error, fail_under
        )

    def write(self, folder: Path, rows: Sequence[Row], report: Report) -> list[Path]:
        """With no rows, only the report is written."""
        summary = write_report(folder, report)
        if not rows:
            return [summary]
        rows = sorted(rows, key=lambda row: (row.case, row.variant))
        table = csv_chunks(self.definition, ((self.cases[row.case], row) for row in rows))
        return [
            write_file(folder / "rows.csv", table),
            write_file(folder / "study.html", [self.html(rows).encode()]),
            summary,
        ]

    def html(self, rows: Sequence[Row]) -> str:
        return study_offline_html(self.title, self.definition, self.cases, rows)


def read_study(
    file: Path, cases_file: Path | None, runner: LocalRunner, *, no_header: bool = False
) -> LocalStudy:
    """`file` holds what the API takes. All that can be checked without the weights is."""
    data = _request_in(file)
    if no_header:
        data["header"] = False
    cases = _cases(data, file.parent, cases_file, runner.limits.max_study_rows)
    variants = []
    for index, variant in enumerate(DEFINITION_INPUT["variants"].read(data)):
        with in_variant(index):
            name = variant.get("model")
            variants.append(variant | {"model": runner.add(name).alias} if isinstance(name, str) else variant)
    definition = parse_definition(data | {"variants": variants}, cases, runner.catalog)

    def spec_of(alias: str) -> ModelSpec | None:
        return None if runner.catalog.is_behind_server(alias) else read_spec(runner.catalog.get(alias))

    title = data.get("title") or file.stem
    expect("title", title, isinstance(title, str), "a string")
    checked = check_study(definition, cases, spec_of, runner.limits)
    local = [
        i for i, one in enumerate(checked.variants) if not runner.catalog.is_behind_server(one.params.model)
    ]
    return LocalStudy(title, checked.computed_in(runner.dtype, local), cases.rows)


def is_file_name(cases: str) -> bool:
    """A table takes two lines, unless it is JSON."""
    return len(cases.strip().splitlines()) == 1 and not cases.lstrip().startswith(("[", "{"))


def read_start(file: Path) -> bytes:
    """One byte past the limit is enough to refuse it."""
    with file.expanduser().open("rb") as opened:
        return opened.read(MAX_BYTES + 1)


def _request_in(file: Path) -> dict[str, Any]:
    shape = 'A study is a JSON object with "variants". Give a table of cases after --cases.'
    try:
        data = read_json(read_start(file), MAX_BYTES)
    except InvalidInput as error:
        advice = "" if file.suffix.lower() == ".json" else f" {shape}"
        raise InvalidInput(f"{file}: {error.message}{advice}") from None
    if not isinstance(data, dict):
        raise InvalidInput(f"{file}: {shape}")
    refuse_unknown(data, STUDY_FIELDS)
    return data


def _cases(data: dict[str, Any], folder: Path, file: Path | None, most: int) -> Cases:
    given, wanted, has_header = data.get("cases"), placeholders_in(data), HEADER.read(data)
    if file is None and isinstance(given, str) and is_file_name(given):
        file = folder / Path(given.strip()).expanduser()
    if file is not None:
        try:
            return read_cases(read_start(file), wanted=wanted, has_header=has_header, max_cases=most)
        except InvalidInput as error:
            raise InvalidInput(f"{file}: {error.message}") from None
    if isinstance(given, str):
        return read_cases(given, wanted=wanted, has_header=has_header, max_cases=most)
    if not isinstance(given, list):
        raise InvalidInput.of(
            "cases", "Give the cases: as a list or a file's name in cases, or after --cases."
        )
    return cases_from_records(given, has_header=has_header, max_cases=most)
