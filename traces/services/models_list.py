"""The model catalog, with each model's state as the workers report it."""

from django.conf import settings
from django.db import DatabaseError
from msgspec import Struct

from inference.catalog.entries import Access
from inference.format.trace import ModelShape
from inference.hub.spec import read_shape
from inference.servers.fitting import protocol_of
from traces import queue
from traces.conf import site_catalog
from traces.queue.workers import State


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


def is_default_ready() -> bool:
    """Whether a live worker has loaded the default model. False if the database cannot say."""
    try:
        return queue.is_ready(settings.HEATMAP_DEFAULT_MODEL)
    except DatabaseError:
        return False


def ready_aliases() -> set[str]:
    return {alias for alias, state in queue.model_states().items() if state.ready}


def list_models() -> list[ListedModel]:
    catalog, states = site_catalog(), queue.model_states()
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
        )
        for alias, entry in catalog.entries.items()
    ]
