import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from inference.errors import HeatmapError
from traces.models import Visibility
from traces.rendering.text import printable
from traces.services.access.viewers import Viewer
from traces.services.imports import import_file
from traces.serving.database import prepare_database


class Command(BaseCommand):
    help = "Add trace files, archives and saved responses to the gallery."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files", nargs="+", type=Path, metavar="FILE", help="a file, or - for standard input"
        )
        parser.add_argument("--title", help="the title of each trace (default: from the file)")
        parser.add_argument(
            "--visibility", choices=Visibility.values, default=Visibility.PUBLIC.value, help="default: public"
        )

    def handle(
        self, *args: Any, files: list[Path], title: str | None, visibility: str, **options: Any
    ) -> None:
        prepare_database()
        sharing = {"title": title, "visibility": visibility}
        failures = sum(not self._import(file, sharing) for file in files)
        if failures:
            raise CommandError(f"{failures} of {len(files)} files could not be imported.")

    def _import(self, file: Path, sharing: dict[str, Any]) -> bool:
        try:
            imported = import_file(Viewer.operator(), _read(file), name=file.name, sharing=sharing)
        except (HeatmapError, OSError) as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) else error.message
            self.stderr.write(printable(f"{file}: {cause}"))
            return False
        for warning in imported.warnings:
            self.stderr.write(printable(f"{file}: warning: {warning}"), self.style.WARNING)
        for created in imported.traces:
            row = created.row
            columns = (
                row.get_absolute_url(),
                f"{row.step_count} steps",
                f"key {created.manage_key}",
                row.title,
            )
            self.stdout.write(printable("\t".join(columns)))
        return True


def _read(file: Path) -> bytes:
    """One byte past the limit is enough to refuse it."""
    most = settings.HEATMAP_MAX_IMPORT_BYTES + 1
    if str(file) == "-":
        return sys.stdin.buffer.read(most)
    with file.open("rb") as opened:
        return opened.read(most)
