from contextlib import suppress
from pathlib import Path

from django import db
from django.core.management import BaseCommand

from traces.conf import read_added_models


class StandaloneCommand(BaseCommand):
    """A command that needs no site. If this machine has one, the models that were added to it count too."""

    requires_system_checks = []

    def run_from_argv(self, argv: list[str]) -> None:
        # Connecting to SQLite would create its file.
        if db.connection.vendor != "sqlite" or Path(db.connection.settings_dict["NAME"]).exists():
            with suppress(db.Error):
                read_added_models()
        super().run_from_argv(argv)
