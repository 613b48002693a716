import ctypes
import sys
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.core.servers.basehttp import get_internal_wsgi_application
from django.db import DatabaseError, connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from traces.conf import read_added_models, site_catalog
from traces.trace.model_specs import start_reading

# After each query or read, a thread waits this long for one that is busy with a large trace. Python's
# default of 5 ms would add up to many times what a page takes.
SWITCH_SECONDS = 0.0005
# glibc returns blocks of this size to the system when they are freed. Left to itself it raises that to 32 MB,
# and each thread then keeps the memory of the largest trace that it ever read.
M_MMAP_THRESHOLD, RETURNED_BYTES = -3, 2**20


class Command(BaseCommand):
    help = "Run gunicorn alone, with no migration and no supervision. `serve` starts this."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("addresses", nargs="+", metavar="ADDRESS", help="HOST:PORT, unix:PATH or fd://N")

    def handle(self, *args: Any, addresses: list[str], **options: Any) -> None:
        Gunicorn(addresses).run()


class Gunicorn(BaseApplication):
    def __init__(self, addresses: list[str]) -> None:
        self.addresses = addresses
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": self.addresses,
            "worker_class": "gthread",
            "workers": settings.HEATMAP_WEB_PROCESSES,
            # Open calls have threads of their own, so that they never take one from a page.
            "threads": settings.HEATMAP_WEB_THREADS + settings.HEATMAP_MAX_OPEN_CALLS,
            "preload_app": True,
            # Reading a tokenizer takes far longer than using it, and no visitor should wait for that.
            "post_worker_init": lambda _: start_reading(site_catalog().get()),
            "graceful_timeout": 10,
            "logconfig_dict": settings.LOGGING,
            # Django's settings decide which proxy headers are believed.
            "forwarded_allow_ips": "",
            "limit_request_line": 8190,
            "control_socket_disable": True,
        }
        for name, value in options.items():
            # Older releases have no control socket to switch off.
            if name in self.cfg.settings:
                self.cfg.set(name, value)

    def load(self) -> Any:
        application = get_internal_wsgi_application()
        # Import the views before the fork, so that the processes share them and no visitor waits for it.
        get_resolver().check()
        # The default model may be one of them. Without a database the site still starts, and says so.
        with suppress(DatabaseError):
            read_added_models()
        connections.close_all()
        sys.setswitchinterval(SWITCH_SECONDS)
        if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
            mallopt(M_MMAP_THRESHOLD, RETURNED_BYTES)
        return application
