import gc
import os
import signal
from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection
from django.db.backends.signals import connection_created

from inference.catalog import Catalog
from inference.errors import HeatmapError, InvalidInput
from traces.conf import configured_models, read_added_models, site_catalog
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.runner import Runner, ServerRunner
from traces.ops.database import prepare_database
from traces.tasks import work

NICENESS = 10


class Command(BaseCommand):
    help = "Run a worker that takes jobs from this site's queue."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--models",
            nargs="+",
            metavar="ALIAS",
            help="serve only these models, separated by spaces or commas (default: all local ones)",
        )
        parser.add_argument(
            "--servers", action="store_true", help="serve the models behind servers instead, with no torch"
        )

    def handle(self, *args: Any, models: list[str] | None, servers: bool = False, **options: Any) -> None:
        # Until there is a job to finish, Ctrl-C simply ends the process.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            configured_models()
            prepare_database()
            read_added_models()
            catalog = site_catalog()
            names = _named(catalog, models, servers) if models else None
            connection.close()
            connection_created.connect(_limit_idle_transactions)
            is_for_servers = servers or (names is not None and names[0] in catalog.server_aliases)
            choose = partial(_served, names=names, is_for_servers=is_for_servers)
            heartbeat = Heartbeat(choose(catalog))
            runner = ServerRunner(heartbeat) if is_for_servers else _local_runner(heartbeat)
            runner.choose_models = choose
            work(runner, serves_added=names is None)
        except HeatmapError as error:
            raise CommandError(error.message) from None


def _served(catalog: Catalog, names: list[str] | None, is_for_servers: bool) -> list[str]:
    """Those of the named models that the catalog has now, or with no names all of the worker's kind."""
    aliases = catalog.server_aliases if is_for_servers else catalog.local_aliases
    return aliases if names is None else [name for name in names if name in aliases]


def _named(catalog: Catalog, models: list[str], servers: bool) -> list[str]:
    names = list(dict.fromkeys(catalog.get(name).alias for name in ",".join(models).split(",")))
    local = [name for name in names if name in catalog.local_aliases]
    if local and (servers or local != names):
        raise InvalidInput(f"A worker for servers cannot run {', '.join(local)}. Start a second worker.")
    return names


def _local_runner(heartbeat: Heartbeat) -> Runner:
    # The model keeps every core busy, and pages on the same machine should not wait behind it.
    os.nice(NICENESS)
    # Importing torch takes seconds, and pages should not say meanwhile that there is no worker.
    heartbeat.publish()
    # Otherwise collections walk all that torch imports: over and over at the start, then during jobs.
    gc.disable()
    from traces.jobs.local_runner import LocalRunner, site_pool

    runner = LocalRunner(site_pool(), heartbeat)
    gc.freeze()
    gc.enable()
    return runner


def _limit_idle_transactions(connection: Any, **_: object) -> None:
    """A worker that freezes inside a transaction would keep its job's row locked against every watchdog."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            limit = f"{settings.HEATMAP_LEASE_SECONDS * 1000:.0f}"
            cursor.execute("SELECT set_config('idle_in_transaction_session_timeout', %s, false)", [limit])
