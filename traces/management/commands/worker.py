import gc
import os
import signal
from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection
from django.db.backends.signals import connection_created

from inference.errors import DeviceLost, HeatmapError
from traces.conf import site_catalog
from traces.serving.database import prepare_database
from traces.worker.listener import Listener
from traces.worker.presence import Presence
from traces.worker.watchdog import Watchdog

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
            help="serve only these models, separated by spaces or commas (default: the whole catalog)",
        )

    def handle(self, *args: Any, models: list[str] | None, **options: Any) -> None:
        # Until there is a job to finish, Ctrl-C simply ends the process.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # The model keeps every core busy, and pages on the same machine should not wait behind it.
        os.nice(NICENESS)
        try:
            catalog = site_catalog()
            names = ",".join(models).split(",") if models else catalog.entries
            presence = Presence(serves=list(dict.fromkeys(catalog.get(name).alias for name in names)))
            prepare_database()
            connection.close()
            connection_created.connect(_limit_idle_transactions)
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
        _work(runner, first_model=catalog.default if catalog.default in names else presence.serves[0])


def _work(runner: "Runner", first_model: str) -> None:
    watchdog, listener = Watchdog(runner.presence, lambda: runner.attempt), Listener(runner.presence.serves)

    def should_stop() -> bool:
        return watchdog.is_draining

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: watchdog.drain())
    watchdog.start()
    listener.start()
    try:
        runner.preload(first_model, should_stop)
        while not should_stop():
            connection.close_if_unusable_or_obsolete()
            runner.run_waiting_jobs(should_stop)
            listener.wait_for_work(should_stop)
    except DeviceLost as error:
        raise CommandError(error.message) from None
    finally:
        watchdog.finish()


def _limit_idle_transactions(connection: Any, **_: object) -> None:
    """A worker that freezes inside a transaction would keep its job's row locked against every watchdog."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            limit = f"{settings.HEATMAP_LEASE_SECONDS * 1000:.0f}"
            cursor.execute("SELECT set_config('idle_in_transaction_session_timeout', %s, false)", [limit])
