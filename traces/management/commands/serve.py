import errno
import ipaddress
import logging
import os
import socket
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from typing import Any

from django import db
from django.conf import settings
from django.core.management import BaseCommand, CommandError

from heatmap_site import environment
from inference.errors import HeatmapError
from traces.conf import configured_models, read_added_models, site_catalog
from traces.gallery.examples.seed import queue_examples
from traces.jobs.cleanup import drop_expired_answers, write_off
from traces.jobs.heartbeat import worker_name
from traces.ops.database import prepare_database
from traces.ops.operator_link import invitation
from traces.ops.supervisor import Child, supervise

logger = logging.getLogger(__name__)

DEFAULT_PORT = 8000
# How often to look whether a server has been added, until there is a worker for servers.
SERVERS_POLL_SECONDS = 1


class Command(BaseCommand):
    help = "Migrate the database, then run the site and a worker until Ctrl-C or SIGTERM."
    requires_system_checks = []
    next_upkeep = next_servers_poll = 0.0

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in")
        parser.add_argument(
            "--port",
            dest="ports",
            metavar="PORT",
            type=int,
            nargs="+",
            action="extend",
            help=f"one or more ports, where 0 is any free one (default: {DEFAULT_PORT})",
        )
        parser.add_argument("--no-worker", action="store_true", help="the workers run elsewhere")

    def handle(self, *args: Any, host: str, ports: list[int] | None, no_worker: bool, **options: Any) -> None:
        try:
            configured_models()
            # Held here, so that requests wait instead of failing while the web process restarts.
            listeners = [_listen(host, port) for port in ports or [DEFAULT_PORT]]
            prepare_database()
            read_added_models()
            site_catalog()
        except HeatmapError as error:
            raise CommandError(error.message) from None
        if settings.HEATMAP_EXAMPLES:
            queue_examples()
        self.children = [_web(listeners)]
        self.awaits_servers = not no_worker
        if not no_worker:
            self.children.append(_worker("worker"))
        for listener in listeners:
            self.stdout.write(f"Token Heatmap Gallery is at {_address(listener)}")
        # Output that goes anywhere but to a terminal is a log, which must not hold the link.
        if self.stdout.isatty():
            self.stdout.write(invitation(_address(listeners[0])))
        self.stdout.flush()
        supervise(self.children, patience=settings.HEATMAP_DRAIN_SECONDS + 5, on_tick=self._tick)

    def _tick(self) -> None:
        if self.awaits_servers and time.monotonic() >= self.next_servers_poll:
            self.next_servers_poll = time.monotonic() + SERVERS_POLL_SECONDS
            _tolerating_faults(self._start_servers_worker)
        self._upkeep()

    def _start_servers_worker(self) -> None:
        read_added_models()
        if site_catalog().server_aliases:
            self.children.append(_worker("servers' worker", "--servers"))
            self.awaits_servers = False

    def _upkeep(self) -> None:
        """A dead request's prompt must go even when there is no worker, and so no watchdog."""
        if time.monotonic() >= self.next_upkeep:
            self.next_upkeep = time.monotonic() + settings.HEATMAP_LEASE_SECONDS / 6
            _tolerating_faults(drop_expired_answers)


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CommandError(f"--port must be between 0 and 65535; found {port}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(f"Port {port} is already in use. Choose another with --port.") from None
        raise CommandError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = "localhost"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _web(listeners: list[socket.socket]) -> Child:
    descriptors = [listener.fileno() for listener in listeners]
    host = listeners[0].getsockname()[0]
    # Whoever opens the site to a network, and names no host, is reached by addresses unknown here.
    allowed = environment.text("HEATMAP_ALLOWED_HOSTS") or (
        host if ipaddress.ip_address(host).is_loopback else "private"
    )
    command = _heatmap("web", *(f"fd://{descriptor}" for descriptor in descriptors))
    return Child("web", command, {**os.environ, "HEATMAP_ALLOWED_HOSTS": allowed}, descriptors)


def _worker(name: str, *arguments: str) -> Child:
    return Child(
        name,
        _heatmap("worker", *arguments),
        on_exit=lambda pid: _tolerating_faults(partial(write_off, worker_name(pid))),
    )


def _heatmap(*arguments: str) -> list[str]:
    """The script that is running now, be it manage.py or the installed command."""
    return [sys.executable, sys.argv[0], *arguments]


def _tolerating_faults(action: Callable[[], None]) -> None:
    try:
        action()
    except db.Error as error:
        db.connection.close()
        logger.warning("upkeep failed", extra={"error": type(error).__name__})
