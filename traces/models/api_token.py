from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from traces.models.secret import digest, new_secret

# Lets a secret scanner, or a person, tell what a leaked token is for.
PREFIX = "heatmap_"
USE_PRECISION = timedelta(minutes=5)


class ApiTokenManager(models.Manager["ApiToken"]):
    def issue(self, user_id: int, name: str) -> str:
        """Create a token and return its secret, which can never be read again."""
        secret = PREFIX + new_secret()
        self.create(user_id=user_id, name=name, secret_hash=digest(secret), ending=secret[-4:])
        return secret

    def use(self, secret: str) -> "ApiToken | None":
        token = self.filter(secret_hash=digest(secret), user__is_active=True).select_related("user").first()
        now = timezone.now()
        # Noted only now and then, so that polling with a token does not write.
        if token is not None and (token.last_used_at is None or now - token.last_used_at > USE_PRECISION):
            self.filter(pk=token.pk).update(last_used_at=now)
        return token


class ApiToken(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=60)
    secret_hash = models.CharField(max_length=64, unique=True)
    ending = models.CharField(max_length=4)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)

    objects = ApiTokenManager()

    class Meta:
        verbose_name = "API token"
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return self.name
