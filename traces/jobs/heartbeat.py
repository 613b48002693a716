"""A worker's heartbeat, which is its row in the database, and what the web reads from those rows."""

import logging
import os
import resource
import socket
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from django import db

from traces.conf import site_catalog
from traces.jobs.lease import drop_connection, lease_end
from traces.models import Stage, Worker
from traces.models.text import storable

State = Literal["loaded", "loading", "failed", "available", "no_worker"]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelState:
    """`ready` holds once a live worker has loaded the model, even if it was evicted later."""

    state: State
    ready: bool
    error: str | None = None


def worker_available(*aliases: str) -> bool:
    """Whether one live worker serves all of these models."""
    served = Worker.objects.alive().values_list("serves", flat=True)
    return any(set(aliases) <= set(models) for models in served)


def is_ready(alias: str) -> bool:
    return _state(alias, list(Worker.objects.alive())).ready


def loading_stage(*aliases: str) -> Stage | None:
    """Whether a live worker is downloading one of these models, or else loading one."""
    workers = list(Worker.objects.alive())
    if any(alias in worker.downloading for worker in workers for alias in aliases):
        return Stage.DOWNLOADING
    return Stage.LOADING if any(worker.loading in aliases for worker in workers) else None


def _is_fetching(worker: Worker, alias: str) -> bool:
    return alias == worker.loading or alias in worker.downloading


def model_states() -> dict[str, ModelState]:
    """For each alias of the catalog, in one query."""
    workers = list(Worker.objects.alive())
    return {alias: _state(alias, workers) for alias in site_catalog().entries}


def _state(alias: str, workers: list[Worker]) -> ModelState:
    serving = [worker for worker in workers if alias in worker.serves]
    ready = any(alias in worker.ever_loaded for worker in serving)
    if not serving:
        return ModelState("no_worker", ready)
    if any(alias in worker.loaded for worker in serving):
        return ModelState("loaded", ready)
    if any(_is_fetching(worker, alias) for worker in serving):
        return ModelState("loading", ready)
    if all(alias in worker.load_failures for worker in serving):
        return ModelState("failed", ready, serving[0].load_failures[alias])
    return ModelState("available", ready)


def worker_name(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


@dataclass
class Heartbeat:
    """What a worker says about itself."""

    serves: list[str]
    name: str = field(default_factory=lambda: worker_name(os.getpid()))
    loading: str = ""
    downloading: list[str] = field(default_factory=list)
    loaded: list[str] = field(default_factory=list)
    ever_loaded: frozenset[str] = frozenset()
    load_failures: dict[str, str] = field(default_factory=dict)
    switched_off: dict[str, list[str]] = field(default_factory=dict)
    downloaded_bytes: Callable[[], dict[str, int]] = dict
    outcomes: Counter[str] = field(default_factory=Counter)
    busy_seconds: float = 0
    # Two threads publish, and the older state must not be written last.
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def publish(self) -> None:
        """A fault is only logged: the next beat makes up for it."""
        with self._lock:
            columns = {
                "alive_until": lease_end(),
                "serves": self.serves,
                "loading": self.loading,
                "downloading": self.downloading,
                "loaded": self.loaded,
                "ever_loaded": sorted(self.ever_loaded),
                "load_failures": {alias: storable(why) for alias, why in dict(self.load_failures).items()},
                "switched_off": dict(self.switched_off),
                "downloaded_bytes": self.downloaded_bytes(),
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

    def forget(self, aliases: Collection[str]) -> None:
        """For aliases that no longer mean the models that were tried."""
        self.ever_loaded = self.ever_loaded.difference(aliases)
        for alias in aliases:
            self.load_failures.pop(alias, None)
            self.switched_off.pop(alias, None)

    def withdraw(self) -> None:
        Worker.objects.filter(name=self.name).delete()


def _peak_memory() -> int:
    """In bytes. Linux counts in kilobytes, and macOS in bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
