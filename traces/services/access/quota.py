"""The storage quota: how much of the disk one client's traces and studies may take."""

from dataclasses import dataclass, replace

from django.conf import settings
from django.db.models import Q, Sum

from traces import queue, storage
from traces.models import Status, Study, TraceRow
from traces.services.access.ownership import owned_by
from traces.services.access.viewers import Viewer
from traces.services.errors import Forbidden

MB = 2**20


@dataclass(frozen=True)
class Usage:
    """In bytes, as stored."""

    used: int
    quota: int

    @property
    def is_full(self) -> bool:
        return self.used >= self.quota


def usage_of(viewer: Viewer) -> Usage | None:
    """None if no quota applies. Answers that others can cause to be computed are not counted."""
    if viewer.is_operator or not settings.HEATMAP_QUOTA_MB:
        return None
    rows, studies = TraceRow.objects.filter(_counted(viewer)), Study.objects.filter(_counted(viewer))
    used = storage.stored_bytes(rows) + queue.imported_answer_bytes(rows)
    used += studies.aggregate(size=Sum("stored_bytes", default=0))["size"]
    return Usage(used, int(settings.HEATMAP_QUOTA_MB * MB))


def require_room(viewer: Viewer) -> None:
    """A trace's size is not known beforehand, so the one that passes the quota is still kept."""
    if (usage := usage_of(viewer)) and usage.is_full:
        raise Forbidden(
            f"Your traces and studies take {usage.used / MB:,.1f} MB, and the quota is "
            f"{usage.quota / MB:,.1f} MB. Delete some to make room: the gallery lists them under Mine.",
            code="quota_exceeded",
        )


def _counted(viewer: Viewer) -> Q:
    if viewer.user_id is not None or viewer.browser:
        return owned_by(replace(viewer, manage_keys=frozenset()))
    # Naming every status lets the index on status and client serve.
    return Q(status__in=Status.values, client=viewer.client)
