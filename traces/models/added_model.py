from django.db import models
from django.utils import timezone


class AddedModel(models.Model):
    """A model that the operator added while the site ran."""

    alias = models.CharField(max_length=64, unique=True)
    # `CatalogEntry.to_data()`. It may hold a path or an address, which only the operator may see.
    entry = models.JSONField()
    # Its weights, and the part of them that had to be downloaded. Unknown for a model behind a server.
    size_bytes = models.BigIntegerField(null=True)
    download_bytes = models.BigIntegerField(null=True)
    added_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.alias
