from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from rich.console import Console
from rich.text import Text

from inference.errors import HeatmapError, InvalidInput
from inference.studies.rows import Row, RowError
from traces.access.servers import spend, study_costs
from traces.local import terminal
from traces.local.commands import INTERRUPTED, check_writable, consoles, failures_explained, site_runner
from traces.local.runner import LocalRunner
from traces.local.study import LocalStudy, read_study
from traces.local.study_report import Report, unstarted_report, write_report
from traces.management.base import StandaloneCommand
from traces.ops.database import prepare_database
from traces.render.text import printable


class Command(StandaloneCommand):
    help = "Run a study with no server, and write its rows as CSV, its summary as JSON and its page."
    suppressed_base_arguments = {"--version", "--verbosity", "--settings", "--pythonpath", "--traceback"}

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file",
            type=Path,
            metavar="FILE",
            help="The study as JSON, with the fields of POST /api/studies/. Its cases may be a file's name.",
        )
        parser.add_argument(
            "--cases", type=Path, metavar="FILE", help="Use these cases: CSV, TSV, xlsx, JSON or JSON Lines."
        )
        parser.add_argument(
            "--no-header",
            action="store_true",
            help="The table's first row is a case. Its columns are then column1, column2 and so on.",
        )
        parser.add_argument(
            "--out", type=Path, metavar="DIR", help="Write here. Default: NAME-results, for NAME.json."
        )
        parser.add_argument(
            "--fail-under",
            type=share,
            metavar="SHARE",
            help="Exit with 1 if a variant's accuracy is under this, such as 0.9, or the study stops early.",
        )

    def handle(self, *args: Any, file: Path, cases: Path | None, out: Path | None, **options: Any) -> None:
        folder, fail_under = out or Path(f"{file.stem}-results"), options["fail_under"]
        console, notes = consoles(options)
        with failures_explained(folder, interrupted=INTERRUPTED if fail_under is None else 1):
            check_writable(folder)
            # Even if this run is killed, an earlier run's summary must not pass for its own.
            write_report(folder, unstarted_report(file.stem, None, fail_under))
            try:
                runner = site_runner()
                study = read_study(file, cases, runner, no_header=options["no_header"])
                if fail_under is not None and study.definition.expected is None:
                    raise InvalidInput(
                        '--fail-under needs an accuracy. Give the study "expected", such as "{{answer}}".'
                    )
            except Exception as error:
                write_report(folder, unstarted_report(file.stem, _failure(error), fail_under))
                raise
            for warning in (
                *study.definition.warnings,
                *(() if fail_under is None else _unrepeatable(study)),
            ):
                notes.print(Text(printable(warning), "yellow"))
            report = _run(study, runner, folder, notes, fail_under)
            terminal.draw_study(console, report)
        if report.shortfalls:
            raise CommandError(printable(" ".join(report.shortfalls)))
        if report.passed:
            console.print(Text(f"Passed: every variant gets at least {100 * fail_under:g}% right.", "green"))


def share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise ArgumentTypeError(f"give a share between 0 and 1, such as 0.9 for 90%; found {text}.")
    return value


def _unrepeatable(study: LocalStudy) -> Iterator[str]:
    for variant in () if study.definition.labels else study.definition.variants:
        if variant.params.temperature and variant.params.seed is None and not variant.params.is_scoring:
            yield (
                f"“{variant.name}” samples with no seed, so it may pass one run and fail the next. "
                'Give it "temperature": 0, or a "seed".'
            )


def _failure(error: Exception) -> RowError:
    unforeseen = "file_error" if isinstance(error, OSError) else "internal_error"
    return RowError(error.code if isinstance(error, HeatmapError) else unforeseen, str(error))


def _run(
    study: LocalStudy, runner: LocalRunner, out: Path, notes: Console, fail_under: float | None
) -> Report:
    rows: list[Row] = []
    failure = None
    try:
        servers = [runner.catalog.get(variant.params.model).server for variant in study.definition.variants]
        if any(server and server.daily_tokens for server in servers):
            # The cap is the whole site's, so it is kept in the site's database.
            prepare_database()
            spend(study_costs(study.definition, study.cases))
        with terminal.show_progress(notes) as on_progress:
            for row in study.run(runner, on_progress):
                rows.append(row)
    except Exception as error:
        failure = _failure(error)
        raise
    finally:
        # An interrupted study keeps the rows that it has.
        report = study.report(rows, failure, fail_under)
        for path in study.write(out, rows, report):
            notes.print(Text(f"Wrote {path}"))
    return report
