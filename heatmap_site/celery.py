from typing import Any

from celery import Celery
from django.conf import settings


class SiteCelery(Celery):
    """Celery lets `CELERY_BROKER_URL` and the like outrank its settings. They belong to other programs."""

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(url or settings.CELERY_BROKER_URL, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(url or settings.CELERY_BROKER_URL, **options)


app = SiteCelery("heatmap", backend="disabled", fixups=[])
app.config_from_object("django.conf:settings", namespace="CELERY")
# Otherwise only the thread that imported this module would see it as the current app.
app.set_default()
