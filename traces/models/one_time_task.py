from django.db import models
from django.utils import timezone


class OneTimeTask(models.Model):
    """Something that is done once in an installation's life, by whichever process comes first."""

    name = models.CharField(primary_key=True, max_length=40)
    done_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name
