import os
from argparse import ArgumentParser
from typing import Any, get_args

from django.core.management import BaseCommand, CommandError
from rich.console import Console
from rich.table import Table
from rich.text import Text

from inference.catalog import BUILT_IN
from inference.catalog.entries import Access
from inference.catalog.models_file import SERVER_KEYS
from inference.errors import HeatmapError
from inference.hub.files import ModelFiles
from traces.access.downloads import spell_size
from traces.catalog import adding
from traces.catalog.listing import kind_of, list_cards
from traces.conf import read_added_models, site_catalog
from traces.ops.database import prepare_database
from traces.ops.operator_link import invitation
from traces.render.text import printable

SERVER_OPTIONS = ("name", "api_key_env", "access")
# Wide enough that a line in a pipe or a file is never wrapped.
PIPE_WIDTH = 1000


class Command(BaseCommand):
    help = "Add, list and remove the site's models. A running site needs no restart."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="check a model, download it if need be, and add it")
        add.add_argument(
            "source",
            metavar="SOURCE",
            help="a hub id[@revision], a folder, a LoRA adapter, a GGUF file or a server's address",
        )
        add.add_argument(
            "--alias", metavar="NAME", help="what the site calls it (default: from its own name)"
        )
        add.add_argument("--base", metavar="MODEL", help="an adapter's base (default: the one that it names)")
        server = add.add_argument_group("for a server")
        server.add_argument("--name", help="add only the model that the server calls this (default: all)")
        server.add_argument("--api-key-env", metavar="VARIABLE", help="the environment variable with its key")
        server.add_argument(
            "--access", choices=get_args(Access), help="who may run it (default: anyone, or with a key staff)"
        )
        actions.add_parser("list", help="show every model, with its size and state")
        actions.add_parser("remove", help="remove an added model; its traces stay").add_argument("alias")
        link = actions.add_parser("link", help="print a one-time link that signs you in as the operator")
        link.add_argument(
            "--site", default="http://127.0.0.1:8000", help="its address (default: %(default)s)"
        )

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        prepare_database()
        read_added_models()
        try:
            if action == "add":
                self._add(**options)
            elif action == "list":
                self._list()
            elif action == "remove":
                adding.remove(options["alias"])
                self.stdout.write(f"Removed {options['alias']}. Its traces stay readable.")
            else:
                self.stdout.write(invitation(options["site"]))
        except HeatmapError as error:
            raise CommandError(printable(error.message)) from None
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", returncode=130) from None

    def _add(self, source: str, alias: str | None, base: str | None, **options: Any) -> None:
        for_server = {name: options[name] for name in SERVER_OPTIONS if options[name] is not None}
        if adding.is_address(source):
            if base is not None:
                raise CommandError("--base is for an adapter, and this is a server's address.")
            _check_key(options["api_key_env"])
            proposals = adding.propose_served(source, alias, **for_server)
        elif for_server:
            raise CommandError("--name, --api-key-env and --access are for a server's address.")
        else:
            proposals = [adding.propose_local(source, alias, base)]
            self._download(proposals[0])
        adding.add(proposals)
        for entry in (proposal.entry for proposal in proposals):
            pinned = f", at revision {entry.revision}" if entry.revision else ""
            self.stdout.write(printable(f"Added {entry.alias}{pinned}. {kind_of(entry)}."))

    def _download(self, proposal: adding.Proposal) -> None:
        """Before it is added, so that a download that fails or is interrupted adds nothing."""
        size, memory = spell_size(proposal.size_bytes or 0), spell_size(proposal.memory_bytes or 0)
        self.stdout.write(f"{proposal.entry.alias} is {size}, and takes about {memory} of memory.")
        if proposal.download_bytes:
            self.stdout.write(f"Downloading {spell_size(proposal.download_bytes)}.")
            self.stdout.flush()
            ModelFiles.locate(proposal.entry).fetch_weights()

    def _list(self) -> None:
        table = Table("Alias", "Size", "State", "From", "Source", box=None, pad_edge=False)
        table.columns[0].no_wrap, table.columns[-1].overflow = True, "fold"
        for card in list_cards():
            entry = site_catalog().get(card.model.alias)
            source = (card.place or entry.repository) + (f"@{entry.revision[:12]}" if entry.revision else "")
            origin = "added" if card.is_added else "built in" if entry in BUILT_IN else "settings"
            table.add_row(
                *(Text(printable(cell)) for cell in (entry.alias, card.size, card.state, origin, source))
            )
        console = Console(width=None if self.stdout.isatty() else PIPE_WIDTH)
        with console.capture() as captured:
            console.print(table)
        self.stdout.write("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _check_key(variable: str | None) -> None:
    expected, is_sound = SERVER_KEYS["api_key_env"]
    if variable is not None and not is_sound(variable):
        raise CommandError(f"--api-key-env must be {expected}.")
    if variable is not None and not os.environ.get(variable):
        raise CommandError(
            "The variable that --api-key-env names is not set. The site's worker needs it too."
        )
