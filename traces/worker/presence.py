"""A worker's heartbeat and status, published as its row in the database."""

import logging
import os
import resource
import socket
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field

from django import db

from traces.models import Worker
from traces.models.text import storable
from traces.worker.attempt import drop_connection, lease_end

logger = logging.getLogger(__name__)


def worker_name(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


@dataclass
class Presence:
    serves: list[str]
    name: str = field(default_factory=lambda: worker_name(os.getpid()))
    loading: str = ""
    downloading: list[str] = field(default_factory=list)
    loaded: list[str] = field(default_factory=list)
    ever_loaded: frozenset[str] = frozenset()
    load_failures: dict[str, str] = field(default_factory=dict)
    outcomes: Counter[str] = field(default_factory=Counter)
    busy_seconds: float = 0
    # Two threads publish, and the older state must not be written last.
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def publish(self) -> None:
        """Also the heartbeat. A fault is only logged: the next beat makes up for it."""
        with self._lock:
            columns = {
                "alive_until": lease_end(),
                "serves": self.serves,
                "loading": self.loading,
                "downloading": self.downloading,
                "loaded": self.loaded,
                "ever_loaded": sorted(self.ever_loaded),
                "load_failures": {alias: storable(why) for alias, why in dict(self.load_failures).items()},
                "outcomes": dict(self.outcomes),
                "busy_seconds": self.busy_seconds,
                "peak_memory": _peak_memory(),
            }
            try:
                if not Worker.objects.filter(name=self.name).update(**columns):
                    Worker.objects.create(name=self.name, **columns)
            except db.Error as error:
                drop_connection()
                logger.warning("heartbeat failed", extra={"error": type(error).__name__})

    def withdraw(self) -> None:
        Worker.objects.filter(name=self.name).delete()


def _peak_memory() -> int:
    """In bytes. Linux counts in kilobytes, and macOS in bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
