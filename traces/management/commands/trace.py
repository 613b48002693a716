from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from rich.text import Text

from inference.format.archive import Saved
from traces.access import servers
from traces.access.viewers import Viewer
from traces.local import terminal
from traces.local.commands import check_writable, consoles, failures_explained, site_runner
from traces.local.files import write_files
from traces.local.flags import add_request_flags, read_request
from traces.management.base import StandaloneCommand
from traces.ops.database import prepare_database
from traces.render.facts import default_title
from traces.render.text import printable
from traces.trace.describe import warnings_of


class Command(StandaloneCommand):
    help = "Make one trace with no server, draw it in the terminal, and write it to files."
    suppressed_base_arguments = {"--version", "--verbosity", "--settings", "--pythonpath", "--traceback"}

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--out", type=Path, metavar="DIR", help="Write JSON, CSV, HTML and an archive here."
        )
        parser.add_argument("--sidecars", action="store_true", help="Also write each step's attention rows.")
        parser.add_argument(
            "--base", metavar="MODEL", help="An adapter's base, if not the one that it names."
        )
        add_request_flags(parser)

    def handle(self, *args: Any, out: Path | None, sidecars: bool, **options: Any) -> None:
        if sidecars and out is None:
            raise CommandError("--sidecars needs --out.")
        with failures_explained(out):
            self._trace(out, sidecars, options)

    def _trace(self, out: Path | None, sidecars: bool, options: dict[str, Any]) -> None:
        runner = site_runner()
        stated = [name for name, value in (options | (options["json"] or {})).items() if value is not None]
        stated += ["probes"] * bool(options["captured"])
        request = runner.resolve(read_request(options), stated, options["base"])
        if sidecars:
            runner.catalog.get(request.params.model).require_local()
        if out is not None:
            check_writable(out)
        if (server := runner.catalog.get(request.params.model).server) and server.daily_tokens:
            # The cap is the whole site's, so it is kept in the site's database.
            prepare_database()
            servers.admit(Viewer.operator(), [request])
        console, notes = consoles(options)
        with terminal.show_progress(notes) as on_progress:
            trace = runner.run(request, on_progress)
        terminal.draw(console, trace)
        missing = [reason for name, reason in trace.info.unavailable.items() if name in request.params.probes]
        for warning in warnings_of(trace.info) + missing:
            notes.print(Text(printable(warning), "yellow"))
        if out is None:
            notes.print(Text("Add --out DIR to keep it as JSON, CSV and a page.", "dim"))
            return
        saved = Saved(trace, default_title(request.params), request)
        for path in write_files(out, saved, runner.sidecar if sidecars else None):
            notes.print(Text(f"Wrote {path}"))
