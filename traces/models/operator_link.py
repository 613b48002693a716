from django.db import models


class OperatorLink(models.Model):
    """A link that signs one person in as the operator, until it is used or expires."""

    secret_hash = models.CharField(primary_key=True, max_length=64)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"a link that expires at {self.expires_at}"
