"""The queue itself. A job's row lives from its acceptance to its end, and is then deleted."""

from collections.abc import Collection
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone


class Priority(models.IntegerChoices):
    """Lower runs first."""

    WAITED_FOR = 0
    TRACE = 1
    EXAMPLE = 2
    STUDY = 3


class JobQuerySet(models.QuerySet["Job"]):
    def waiting(self) -> Self:
        return self.filter(lease_until=None)

    def running(self) -> Self:
        return self.exclude(lease_until=None)

    def untried(self) -> Self:
        return self.waiting().filter(attempt=0, lapses=0)

    def models_needed(self) -> set[str]:
        pairs = self.order_by().values_list("model", "second_model").distinct()
        return {alias for pair in pairs for alias in pair if alias}

    def for_models(self, aliases: Collection[str]) -> Self:
        return self.filter(Q(second_model="") | Q(second_model__in=aliases), model__in=aliases)


class Job(models.Model):
    # Names its handler, which knows what the payload holds; see `traces.jobs.kinds`.
    kind = models.CharField(max_length=30)
    payload = models.BinaryField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    model = models.CharField(max_length=200)
    # An activation diff between two models needs a worker that serves both.
    second_model = models.CharField(max_length=200, blank=True)
    client = models.CharField(max_length=100, blank=True)
    priority = models.PositiveSmallIntegerField(choices=Priority)
    # Its place among jobs of its priority; see `traces.jobs.queue.add_jobs`.
    turn = models.DateTimeField()

    # Counts the claims. A write is accepted only from the attempt that holds the job now.
    attempt = models.PositiveSmallIntegerField(default=0)
    # Counts the attempts that failed: the worker was lost, or a batch failed as a whole.
    lapses = models.PositiveSmallIntegerField(default=0)
    lease_until = models.DateTimeField(null=True)
    worker = models.CharField(max_length=200, blank=True)

    # What the job is for, so that deleting that deletes the job. A trace points to its job instead.
    answer = models.OneToOneField("Answer", models.CASCADE, null=True, related_name="job")
    study = models.ForeignKey("Study", models.CASCADE, null=True, related_name="jobs")

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["priority", "turn", "id"]

    def __str__(self) -> str:
        return f"job {self.pk}"
