"""Models as the web sees them: each one's spec, read with a timeout, and its state as workers report it."""

import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from django.conf import settings
from django.db import DatabaseError
from msgspec import Struct

from inference.catalog import CatalogEntry
from inference.catalog.entries import Access
from inference.errors import ModelUnavailable
from inference.format.trace import ModelShape
from inference.hub.spec import ModelSpec, read_shape, read_spec
from inference.servers.supported_params import protocol_of
from traces.access.downloads import download_bytes
from traces.conf import site_catalog
from traces.errors import NotReady, TooManyWaiters
from traces.jobs.heartbeat import State, is_ready, model_states
from traces.jobs.waiting import waiting_place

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
    except (ModelUnavailable, NotReady, TooManyWaiters):
        return None


def wait_for_spec(entry: CatalogEntry, timeout: float) -> ModelSpec:
    """A wait for a download counts against the cap on waiters. The download outlives the wait."""
    deadline = time.monotonic() + timeout
    reading = start_reading(entry)
    wait([reading.spec], min(reading.started + LOCAL_READ_SECONDS, deadline) - time.monotonic())
    if not reading.spec.done():
        with waiting_place():
            wait([reading.spec], deadline - time.monotonic())
    if not reading.spec.done():
        raise NotReady(f"The model {entry.alias} is still being downloaded. Try again shortly.")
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


class ListedModel(Struct, frozen=True):
    """`shape` is null until the model's configuration has been downloaded. `error` explains `failed`."""

    alias: str
    repository: str
    revision: str | None
    description: str
    default: bool
    shape: ModelShape | None
    state: State
    ready: bool
    error: str | None
    # For a model behind a server: its kind, such as "Ollama", and who may run it.
    server: str | None
    access: Access
    # Of its weights. Null for a folder or a server, and until an added model's configuration is here.
    download_bytes: int | None


def is_default_ready() -> bool:
    """Whether a live worker has loaded the default model. False if the database cannot say."""
    try:
        return is_ready(settings.HEATMAP_DEFAULT_MODEL)
    except DatabaseError:
        return False


def list_models() -> list[ListedModel]:
    catalog, states = site_catalog(), model_states()
    return [
        ListedModel(
            alias=alias,
            repository=entry.repository,
            revision=entry.revision,
            description=entry.description,
            default=alias == catalog.default,
            shape=read_shape(entry),
            state=states[alias].state,
            ready=states[alias].ready,
            error=states[alias].error,
            server=protocol_of(entry).label if entry.server else None,
            access=entry.server.access if entry.server else "anyone",
            download_bytes=download_bytes(entry),
        )
        for alias, entry in catalog.entries.items()
    ]
