import gc
import os
import signal
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection
from django.db.backends.signals import connection_created

from inference.catalog import Catalog
from inference.errors import DeviceLost, HeatmapError, InvalidInput
from traces.conf import site_catalog
from traces.jobs.broker import Listener
from traces.jobs.heartbeat import Presence
from traces.jobs.server_runner import ServerRunner
from traces.jobs.watchdog import Watchdog
from traces.ops.database import prepare_database

if TYPE_CHECKING:
    from traces.tasks import Runner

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
            catalog = site_catalog()
            names = _served(catalog, models, servers)
            presence = Presence(serves=names)
            prepare_database()
            connection.close()
            connection_created.connect(_limit_idle_transactions)
            if servers or names[0] in catalog.server_aliases:
                return _work_on_servers(ServerRunner(presence))
            # The model keeps every core busy, and pages on the same machine should not wait behind it.
            os.nice(NICENESS)
            # Importing torch takes seconds, and pages should not say meanwhile that there is no worker.
            presence.publish()
            gc.disable()
            from traces.tasks import Runner, site_pool

            runner = Runner(site_pool(), presence)
        except HeatmapError as error:
            raise CommandError(error.message) from None
        # Otherwise collections walk all that torch imports: over and over at the start, then during jobs.
        gc.freeze()
        gc.enable()
        return _work(runner, first_model=catalog.default if catalog.default in names else names[0])


def _served(catalog: Catalog, models: list[str] | None, servers: bool) -> list[str]:
    if not models:
        return catalog.server_aliases if servers else catalog.local_aliases
    names = list(dict.fromkeys(catalog.get(name).alias for name in ",".join(models).split(",")))
    local = [name for name in names if name in catalog.local_aliases]
    if local and (servers or local != names):
        raise InvalidInput(f"A worker for servers cannot run {', '.join(local)}. Start a second worker.")
    return names


def _work(runner: "Runner", first_model: str) -> None:
    with _watched(Watchdog(runner.presence, lambda: runner.attempts)) as (listener, should_stop):
        try:
            runner.preload(first_model, should_stop)
            _take_jobs(runner, listener, should_stop)
        except DeviceLost as error:
            raise CommandError(error.message) from None


def _work_on_servers(runner: ServerRunner) -> None:
    with _watched(Watchdog(runner.presence, lambda: runner.attempts)) as (listener, should_stop):
        _take_jobs(runner, listener, should_stop)
        runner.join()


def _take_jobs(runner: "Runner | ServerRunner", listener: Listener, should_stop: Callable[[], bool]) -> None:
    while not should_stop():
        connection.close_if_unusable_or_obsolete()
        runner.run_waiting_jobs(should_stop)
        listener.wait_for_work(should_stop)


@contextmanager
def _watched(watchdog: Watchdog) -> Iterator[tuple[Listener, Callable[[], bool]]]:
    """Gives the listener, and a function that says when to take no more jobs."""
    listener = Listener(watchdog.presence.serves)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: watchdog.drain())
    watchdog.start()
    listener.start()
    try:
        yield listener, lambda: watchdog.is_draining
    finally:
        watchdog.finish()


def _limit_idle_transactions(connection: Any, **_: object) -> None:
    """A worker that freezes inside a transaction would keep its job's row locked against every watchdog."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            limit = f"{settings.HEATMAP_LEASE_SECONDS * 1000:.0f}"
            cursor.execute("SELECT set_config('idle_in_transaction_session_timeout', %s, false)", [limit])
