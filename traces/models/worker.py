from typing import Self

from django.db import models
from django.db.models.functions import Now
from django.utils import timezone


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        return self.filter(alive_until__gt=Now())


class Worker(models.Model):
    """What a worker process last said about itself. The lists hold catalog aliases."""

    name = models.CharField(primary_key=True, max_length=200)
    started_at = models.DateTimeField(default=timezone.now)
    alive_until = models.DateTimeField()
    serves = models.JSONField(default=list)
    loaded = models.JSONField(default=list)
    ever_loaded = models.JSONField(default=list)
    downloading = models.JSONField(default=list)
    # The alias that it is loading now.
    loading = models.CharField(max_length=200, blank=True)
    # Why a model did not load the last time that it was tried, by alias.
    load_failures = models.JSONField(default=dict)
    # By alias: the capabilities that failed the checks at load, and how much of a download is on its disk.
    switched_off = models.JSONField(default=dict)
    downloaded_bytes = models.JSONField(default=dict)
    peak_memory = models.BigIntegerField(default=0)
    # Since it started: how many jobs ended in each way, and how long they took together.
    outcomes = models.JSONField(default=dict)
    busy_seconds = models.FloatField(default=0)

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name
