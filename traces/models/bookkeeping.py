"""What the site notes in order to count requests, and to do nothing twice."""

from django.db import models
from django.utils import timezone


class Charge(models.Model):
    """One request, counted on its meter until it expires. See `traces.access.meters`."""

    meter = models.CharField(max_length=64)
    cost = models.PositiveIntegerField()
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["meter", "expires_at"], name="charge_by_meter")]

    def __str__(self) -> str:
        return f"{self.cost} on {self.meter}"


class Submission(models.Model):
    """A request that must take effect only once, and its answer. See `traces.web.idempotency`."""

    id = models.CharField(primary_key=True, max_length=64)
    # The page view that the browser sent it from.
    page_view = models.CharField(max_length=64, blank=True)
    received_at = models.DateTimeField(default=timezone.now, db_index=True)
    # Encrypted. Empty until the first request has been answered.
    answer = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.id


class OneTimeTask(models.Model):
    """Something that is done once in an installation's life, by whichever process comes first."""

    name = models.CharField(primary_key=True, max_length=40)
    done_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name
