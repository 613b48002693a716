"""Worker availability and each model's state, read from the workers' heartbeats."""

from dataclasses import dataclass
from typing import Literal

from traces.conf import site_catalog
from traces.models import Stage, Worker

State = Literal["loaded", "loading", "failed", "available", "no_worker"]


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
