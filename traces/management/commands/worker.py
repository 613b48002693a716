import gc
import os
import signal
from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from celery import bootsteps, current_app
from celery.worker import WorkController, state
from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection
from django.db.backends.signals import connection_created

from inference.errors import HeatmapError
from traces.conf import site_catalog
from traces.queue.wake import TASK_NAME, queue_name
from traces.serving.database import prepare_database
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
        _run_celery(runner, first_model=catalog.default if catalog.default in names else presence.serves[0])


def _run_celery(runner: "Runner", first_model: str) -> None:
    watchdog = Watchdog(runner.presence, lambda: runner.attempt)

    @current_app.task(name=TASK_NAME)
    def work() -> None:
        connection.close_if_unusable_or_obsolete()
        runner.run_waiting_jobs(should_stop=lambda: watchdog.is_draining)

    class Startup(bootsteps.StartStopStep):
        """A bootstep, since Celery swallows what a signal handler raises."""

        def start(self, parent: WorkController) -> None:
            watchdog.start()
            runner.preload(first_model)
            work()

    def drain(*_: object) -> None:
        watchdog.drain()
        state.should_stop = os.EX_OK  # type: ignore[assignment]

    signal.signal(signal.SIGTERM, drain)
    signal.signal(signal.SIGINT, drain)
    current_app.steps["worker"].add(Startup)
    queues = [queue_name(alias) for alias in runner.presence.serves]
    worker = current_app.WorkController(
        pool_cls="solo",
        concurrency=1,
        queues=queues,
        without_heartbeat=True,
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    watchdog.finish()
    if worker.exitcode:
        raise CommandError("The worker stopped after a fault; see the log above.")


def _limit_idle_transactions(connection: Any, **_: object) -> None:
    """A worker that freezes inside a transaction would keep its job's row locked against every watchdog."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            limit = f"{settings.HEATMAP_LEASE_SECONDS * 1000:.0f}"
            cursor.execute("SELECT set_config('idle_in_transaction_session_timeout', %s, false)", [limit])
