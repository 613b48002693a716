import sys
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError

from inference.errors import HeatmapError
from traces.access.viewers import Viewer
from traces.imports.service import Imported, import_file, import_whole_zip
from traces.models import Owned, TraceRow, Visibility
from traces.ops.database import prepare_database
from traces.render.text import printable


class Command(BaseCommand):
    help = "Add trace files, archives, saved responses and the ZIP files of accounts to the site."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files", nargs="+", type=Path, metavar="FILE", help="a file, or - for standard input"
        )
        parser.add_argument("--title", help="the title of each trace (default: from the file)")
        parser.add_argument(
            "--visibility",
            choices=Visibility.values,
            help="for a ZIP file, the widest that anything in it gets (default: as it was, or else unlisted)",
        )
        parser.add_argument("--owner", metavar="NAME", help="the account that gets it all (default: none)")

    def handle(self, *args: Any, files: list[Path], owner: str | None, **options: Any) -> None:
        prepare_database()
        viewer = Viewer.operator() if owner is None else replace(Viewer.operator(), user_id=_user_id(owner))
        sharing = {name: options[name] for name in ("title", "visibility") if options[name] is not None}
        failures = sum(not self._import(viewer, file, sharing) for file in files)
        if failures:
            raise CommandError(f"{failures} of {len(files)} files could not be imported.")

    def _import(self, viewer: Viewer, file: Path, sharing: dict[str, Any]) -> bool:
        try:
            imported = _imported(viewer, file, sharing)
        except (HeatmapError, OSError) as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) else error.message
            self.stderr.write(printable(f"{file}: {cause}"))
            return False
        warnings = list(imported.warnings)
        rows = [added.row for added in imported.copies]
        if viewer.user_id is None and any(row.visibility == Visibility.PRIVATE for row in rows):
            warnings.append("What is private opens only with its key. --owner NAME gives it to an account.")
        for warning in warnings:
            self.stderr.write(printable(f"{file}: warning: {warning}"), self.style.WARNING)
        for added in imported.copies:
            row = added.row
            columns = row.get_absolute_url(), _kind(row), f"key {added.manage_key}", row.title
            self.stdout.write(printable("\t".join(columns)))
        return True


def _user_id(username: str) -> int:
    user = User.objects.filter(username=username).first()
    if user is None:
        raise CommandError(printable(f"There is no account named {username}. Sign up, or add it in /admin/."))
    return user.pk


def _imported(viewer: Viewer, file: Path, sharing: dict[str, Any]) -> Imported:
    # One byte past the limit is enough to refuse it.
    most = settings.HEATMAP_MAX_IMPORT_BYTES + 1
    if str(file) == "-":
        return import_file(viewer, sys.stdin.buffer.read(most), name=file.name, sharing=sharing)
    is_zip = file.is_file() and is_zipfile(file)
    with file.open("rb") as opened:
        if is_zip:
            return import_whole_zip(viewer, opened, sharing)
        return import_file(viewer, opened.read(most), name=file.name, sharing=sharing)


def _kind(row: Owned) -> str:
    return f"{row.step_count} steps" if isinstance(row, TraceRow) else str(row._meta.verbose_name)
