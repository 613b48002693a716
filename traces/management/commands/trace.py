import logging
import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from rich.console import Console
from rich.text import Text

from inference.errors import HeatmapError
from inference.format.archive import Saved
from traces.conf import site_catalog, site_limits
from traces.local import terminal
from traces.local.files import write_files
from traces.local.flags import add_request_flags, read_request
from traces.local.running import Workbench
from traces.rendering.text import printable
from traces.rendering.titles import default_title
from traces.services.access import servers
from traces.services.access.viewers import Viewer
from traces.services.describe import warnings_of
from traces.serving.database import prepare_database

INTERRUPTED = 130


class Command(BaseCommand):
    help = "Make one trace with no server, draw it in the terminal, and write it to files."
    requires_system_checks = []
    suppressed_base_arguments = {"--version", "--verbosity", "--settings", "--pythonpath", "--traceback"}

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--out", type=Path, metavar="DIR", help="Write JSON, CSV, HTML and an archive here."
        )
        parser.add_argument("--sidecars", action="store_true", help="Also write each step's attention rows.")
        add_request_flags(parser)

    def handle(self, *args: Any, out: Path | None, sidecars: bool, **options: Any) -> None:
        if sidecars and out is None:
            raise CommandError("--sidecars needs --out.")
        # The progress bar says what the engine's log would.
        logging.getLogger("inference").setLevel(logging.WARNING)
        try:
            self._trace(out, sidecars, options)
        except HeatmapError as error:
            raise CommandError(printable(error.message)) from None
        except OSError as error:
            raise CommandError(f"{error.filename or out}: {error.strerror}.") from None
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", returncode=INTERRUPTED) from None

    def _trace(self, out: Path | None, sidecars: bool, options: dict[str, Any]) -> None:
        workbench = Workbench(site_catalog(), site_limits(), settings.HEATMAP_DEVICE, settings.HEATMAP_DTYPE)
        workbench.server_seconds = settings.HEATMAP_SERVER_SECONDS
        stated = [name for name, value in (options | (options["json"] or {})).items() if value is not None]
        request = workbench.resolve(read_request(options), stated + ["probes"] * bool(options["captured"]))
        if sidecars:
            workbench.catalog.get(request.params.model).require_local()
        if out is not None:
            _check_writable(out)
        if (server := workbench.catalog.get(request.params.model).server) and server.daily_tokens:
            # The cap is the whole site's, so it is kept in the site's database.
            prepare_database()
            servers.admit(Viewer.operator(), [request])
        plain, forced = options["no_color"] or None, options["force_color"] or None
        console = Console(no_color=plain, force_terminal=forced)
        notes = Console(no_color=plain, force_terminal=forced, stderr=True, soft_wrap=True)
        with terminal.show_progress(notes) as on_progress:
            trace = workbench.run(request, on_progress)
        terminal.draw(console, trace)
        missing = [reason for name, reason in trace.info.unavailable.items() if name in request.params.probes]
        for warning in warnings_of(trace.info) + missing:
            notes.print(Text(printable(warning), "yellow"))
        if out is None:
            notes.print(Text("Add --out DIR to keep it as JSON, CSV and a page.", "dim"))
            return
        saved = Saved(trace, default_title(request.params), request)
        for path in write_files(out, saved, workbench.sidecar if sidecars else None):
            notes.print(Text(f"Wrote {path}"))


def _check_writable(folder: Path) -> None:
    """Before the model runs, so that a mistyped folder costs no wait."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise CommandError(f"{folder} cannot be written: {nearest} is not a folder that you may write to.")
