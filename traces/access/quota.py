"""How much of the disk a client, an address and all visitors together may take, and for how long."""

import logging
from dataclasses import dataclass, replace
from datetime import timedelta
from threading import Lock

from cachetools import TTLCache
from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Now

from traces import errors
from traces.access.kinds import KINDS
from traces.access.ownership import owned_by
from traces.access.viewers import CLIENTS_PER_ADDRESS, Viewer
from traces.errors import Forbidden
from traces.models.owned import EXAMPLES_CLIENT

logger = logging.getLogger(__name__)

MB = 2**20
# Accounts may go on until this share of HEATMAP_DISK_RESERVE_MB is left.
ACCOUNTS_RESERVE_SHARE = 0.25
# Adding up a whole school's traces is slow, so an address with this much room is not counted again at once.
AMPLE_ROOM, RECOUNT_SECONDS = 4096 * MB, 30
AMPLE_ROOM_FOR_CALLS = 256 * MB

_has_ample_room: TTLCache[tuple[str, bool, int], bool] = TTLCache(1024, RECOUNT_SECONDS)
_cache_lock = Lock()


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
    quota = int(settings.HEATMAP_QUOTA_MB * MB)
    if viewer.user_id is not None or viewer.browser:
        return Usage(_stored_bytes(owned_by(replace(viewer, manage_keys=frozenset()))), quota)
    return Usage(_stored_bytes(Q(client=viewer.client)), quota)


def require_room(viewer: Viewer, *, may_be_stale: bool = False) -> None:
    """A trace's size is not known beforehand, so the one that passes a quota is still kept.

    An application's many calls must not each wait for the sum, so for them ample room `may_be_stale`.
    """
    require_disk_space(viewer)
    key = viewer.client, viewer.is_anonymous, int(settings.HEATMAP_QUOTA_MB * MB)
    with _cache_lock:
        if may_be_stale and key in _has_ample_room:
            return
    if (usage := usage_of(viewer)) is None:
        return
    if usage.is_full:
        raise Forbidden(
            f"Your traces, studies and collections take {usage.used / MB:,.1f} MB, and the quota is "
            f"{usage.quota / MB:,.1f} MB. Delete some to make room: the gallery lists them under Mine.",
            code="quota_exceeded",
        )
    _require_room_at_address(viewer, usage.quota * CLIENTS_PER_ADDRESS)
    if may_be_stale and usage.quota - usage.used >= AMPLE_ROOM_FOR_CALLS:
        with _cache_lock:
            _has_ample_room[key] = True


def require_disk_space(viewer: Viewer) -> None:
    """Refuse while there is still room to sign in, to delete, and to finish the jobs that were accepted."""
    if viewer.is_operator or not (reserve := int(settings.HEATMAP_DISK_RESERVE_MB * MB)):
        return
    if not errors.has_room(reserve if viewer.is_anonymous else int(reserve * ACCOUNTS_RESERVE_SHARE)):
        whom = " from visitors who are not signed in" if viewer.is_anonymous else ""
        raise errors.DiskFull(f"This site's disk is nearly full, so it takes nothing new{whom}.")


def _require_room_at_address(viewer: Viewer, quota: int) -> None:
    """Accounts are counted apart, so that no anonymous visitor can use up the room of a signed-in class."""
    key = viewer.address_hash, viewer.is_anonymous, quota
    with _cache_lock:
        if key in _has_ample_room:
            return
    used = _stored_bytes(Q(address_hash=viewer.address_hash, owner__isnull=viewer.is_anonymous))
    if used >= quota:
        whose = "without an account" if viewer.is_anonymous else "by accounts"
        advice = "Sign in, or delete" if viewer.is_anonymous else "Delete"
        raise Forbidden(
            f"What was made {whose} from your network address has reached its quota of {quota / MB:,.1f} MB. "
            f"{advice} some of it to make room.",
            code="quota_exceeded",
        )
    if quota - used >= AMPLE_ROOM:
        with _cache_lock:
            _has_ample_room[key] = True


def _stored_bytes(whose: Q) -> int:
    return sum(kind.stored_bytes(whose) for kind in KINDS)


def expire_anonymous() -> None:
    """Delete some of what was made with no account and is past its age. The examples stay."""
    if not (days := settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS):
        return
    expired = Q(owner=None, created_at__lt=Now() - timedelta(days=days)) & ~Q(client=EXAMPLES_CLIENT)
    for kind in KINDS:
        rows = kind.rows.filter(expired, kind.may_expire)
        if ids := list(rows.values_list("pk", flat=True)[: kind.expiry_batch]):
            rows.filter(pk__in=ids).delete()
            logger.info("%s expired", kind.plural, extra={"count": len(ids)})
