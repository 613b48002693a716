"""Reading a model's spec in a web request, with a timeout and a cap on requests that wait for a download."""

import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.hub.spec import ModelSpec, read_spec
from traces import queue
from traces.conf import site_catalog

# Enough to read a tokenizer from disk. What takes longer is a download.
LOCAL_READ_SECONDS = 2
USUAL_WAIT_SECONDS = 15


@dataclass(frozen=True)
class _Reading:
    spec: Future[ModelSpec] = field(default_factory=Future)
    started: float = field(default_factory=time.monotonic)


_readings: dict[CatalogEntry, _Reading] = {}
_readings_lock = threading.Lock()


def spec_of(alias: str | None) -> ModelSpec:
    return wait_for_spec(site_catalog().get(alias), USUAL_WAIT_SECONDS)


def spec_if_available(alias: str | None) -> ModelSpec | None:
    try:
        return spec_of(alias)
    except (ModelUnavailable, queue.NotReady, queue.TooManyWaiters):
        return None


def wait_for_spec(entry: CatalogEntry, timeout: float) -> ModelSpec:
    """A wait for a download counts against the cap on waiters. The download outlives the wait."""
    deadline = time.monotonic() + timeout
    reading = start_reading(entry)
    wait([reading.spec], min(reading.started + LOCAL_READ_SECONDS, deadline) - time.monotonic())
    if not reading.spec.done():
        with queue.waiting_place():
            wait([reading.spec], deadline - time.monotonic())
    if not reading.spec.done():
        raise queue.NotReady(f"The model {entry.alias} is still being downloaded. Try again shortly.")
    return reading.spec.result()


def start_reading(entry: CatalogEntry) -> _Reading:
    """Read a spec in the background, unless that is under way already."""
    with _readings_lock:
        if entry not in _readings:
            reading = _Reading()
            threading.Thread(target=_read, args=(entry, reading), name="spec", daemon=True).start()
            _readings[entry] = reading
        return _readings[entry]


def _read(entry: CatalogEntry, reading: _Reading) -> None:
    try:
        reading.spec.set_result(read_spec(entry))
    except Exception as error:
        reading.spec.set_exception(error)
    finally:
        with _readings_lock:
            del _readings[entry]
