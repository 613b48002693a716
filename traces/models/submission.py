from django.db import models
from django.utils import timezone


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
