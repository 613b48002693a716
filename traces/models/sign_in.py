"""What signing in leaves behind: the browser that it happened in, and the traces that it took."""

from django.conf import settings
from django.db import models

from traces.models.trace import TraceRow


class KnownBrowser(models.Model):
    """A browser in which the account has signed in. Failed sign-ins elsewhere do not delay it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    browser_hash = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "browser_hash"], name="one_known_browser")]

    def __str__(self) -> str:
        return f"a browser of user {self.user_id}"


class Adoption(models.Model):
    """A trace that moved from this browser to an account, until its owner keeps it or gives it back."""

    trace = models.OneToOneField(TraceRow, models.CASCADE, primary_key=True, related_name="adoption")
    browser_hash = models.CharField(max_length=64, db_index=True)

    def __str__(self) -> str:
        return self.trace_id
