"""The state of the whole installation. It is read from the database, so any web process can give it."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Min, Q
from django.utils import timezone

from traces.jobs.heartbeat import ModelState, model_states
from traces.models import Job, Worker


@dataclass(frozen=True)
class ModelQueue:
    alias: str
    state: ModelState
    waiting: int = 0
    running: int = 0
    waiting_since: datetime | None = None

    @property
    def longest_wait(self) -> float:
        """In seconds."""
        return (timezone.now() - self.waiting_since).total_seconds() if self.waiting_since else 0


@dataclass(frozen=True)
class Snapshot:
    workers: list[Worker]
    busy_workers: frozenset[str]
    models: list[ModelQueue]

    @property
    def waiting(self) -> int:
        return sum(model.waiting for model in self.models)

    @property
    def running(self) -> int:
        return sum(model.running for model in self.models)


def take_snapshot() -> Snapshot:
    is_waiting = Q(lease_until=None)
    queues = Job.objects.order_by().values("model")
    counted = queues.annotate(
        waiting=Count("pk", filter=is_waiting),
        running=Count("pk", filter=~is_waiting),
        # A study's jobs are all made at once, and are meant to wait.
        waiting_since=Min("created_at", filter=is_waiting & Q(study=None)),
    ).values_list("model", "waiting", "running", "waiting_since")
    counts = {alias: numbers for alias, *numbers in counted}
    return Snapshot(
        workers=list(Worker.objects.alive().order_by("started_at")),
        busy_workers=frozenset(Job.objects.running().values_list("worker", flat=True)),
        models=[ModelQueue(alias, state, *counts.get(alias, ())) for alias, state in model_states().items()],
    )
