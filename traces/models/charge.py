from django.db import models


class Charge(models.Model):
    """One request, counted on its meter until it expires. See `traces.access.meters`."""

    meter = models.CharField(max_length=64)
    cost = models.PositiveIntegerField()
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["meter", "expires_at"], name="charge_by_meter")]

    def __str__(self) -> str:
        return f"{self.cost} on {self.meter}"
