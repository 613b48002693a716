from django.db import models

# The account that a link signs in to. Sign-up refuses this name, so that no visitor can take it first.
USERNAME = "site-operator"


class OperatorLink(models.Model):
    """A link that signs one person in as the operator, until it is used or expires."""

    secret_hash = models.CharField(primary_key=True, max_length=64)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"a link that expires at {self.expires_at}"
