from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from inference.errors import HeatmapError
from inference.hub.files import ModelFiles
from inference.hub.spec import read_spec
from traces.conf import site_catalog
from traces.management.base import StandaloneCommand


class Command(StandaloneCommand):
    help = "Fetch models ahead of time, so that the site can start without a network."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("aliases", nargs="*", metavar="ALIAS", help="default: the site's default model")

    def handle(self, *args: Any, aliases: list[str], **options: Any) -> None:
        try:
            catalog = site_catalog()
            for entry in [catalog.get(alias) for alias in aliases or [catalog.default]]:
                spec = read_spec(entry)
                ModelFiles.locate(entry).fetch_weights()
                self.stdout.write(f"{entry.alias} is on this machine, at revision {spec.ref.revision}.")
        except HeatmapError as error:
            raise CommandError(error.message) from None
