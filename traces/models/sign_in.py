"""What signing in leaves behind: the browser that it happened in, and what it took."""

from typing import Any

from django.conf import settings
from django.db import models

from traces.models.owned import ID_LENGTH, Owned


class KnownBrowser(models.Model):
    """A browser in which the account has signed in. Failed sign-ins elsewhere do not delay it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    browser_hash = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "browser_hash"], name="one_known_browser")]

    def __str__(self) -> str:
        return f"a browser of user {self.user_id}"


class Adoption(models.Model):
    """Something `Owned` that a sign-in up to release 1.1.0 took from this browser, until it is settled."""

    owned_id = models.CharField(primary_key=True, max_length=ID_LENGTH)
    browser_hash = models.CharField(max_length=64, db_index=True)

    def __str__(self) -> str:
        return self.owned_id


def forget_adoption(instance: Owned, **_: Any) -> None:
    """Receives `post_delete`, since no foreign key can point at several tables."""
    Adoption.objects.filter(pk=instance.pk).delete()
