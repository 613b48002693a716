from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from inference.studies.rows import Row
from inference.studies.summary import summarize_rows
from traces.access.servers import spend, study_costs
from traces.local import terminal
from traces.local.commands import check_writable, consoles, failures_explained, site_runner
from traces.local.runner import LocalRunner
from traces.local.study import LocalStudy, read_study
from traces.management.base import StandaloneCommand
from traces.ops.database import prepare_database
from traces.render.text import printable


class Command(StandaloneCommand):
    help = "Run a study with no server, and write its rows as CSV and its page as one file."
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

    def handle(self, *args: Any, file: Path, cases: Path | None, out: Path | None, **options: Any) -> None:
        folder = out or Path(f"{file.stem}-results")
        with failures_explained(folder):
            runner = site_runner()
            study = read_study(file, cases, runner, no_header=options["no_header"])
            self._run(study, runner, folder, *consoles(options))

    def _run(
        self, study: LocalStudy, runner: LocalRunner, out: Path, console: Console, notes: Console
    ) -> None:
        check_writable(out)
        servers = [runner.catalog.get(variant.params.model).server for variant in study.definition.variants]
        if any(server and server.daily_tokens for server in servers):
            # The cap is the whole site's, so it is kept in the site's database.
            prepare_database()
            spend(study_costs(study.definition, study.cases))
        for warning in study.definition.warnings:
            notes.print(Text(printable(warning), "yellow"))
        rows: list[Row] = []
        try:
            with terminal.show_progress(notes) as on_progress:
                for row in study.run(runner, on_progress):
                    rows.append(row)
        finally:
            # An interrupted study keeps the rows that it has.
            for path in study.write(out, rows) if rows else ():
                notes.print(Text(f"Wrote {path}"))
        terminal.draw_study(console, summarize_rows(study.definition, rows))
