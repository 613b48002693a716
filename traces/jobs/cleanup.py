"""Periodic cleanup: lapsed leases and expired rows. Every watchdog runs it, and several may at once."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from traces.gallery.examples.listed import CLIENT
from traces.jobs.erase import erase_deleted_rows
from traces.jobs.retry import retry_or_fail
from traces.models import Answer, Collection, Job, Study, TraceRow, Worker
from traces.models.owned import AnyOwned
from traces.models.trace import UNFINISHED

logger = logging.getLogger(__name__)

DEAD_WORKER_LIFETIME = timedelta(hours=1)
# A few at a time, so that no deletion holds up the site.
EXPIRY_BATCH = 50


def clean_up() -> None:
    drop_expired_answers()
    recover_lapsed_jobs()
    expire_anonymous()
    _delete_dead_workers()


def recover_lapsed_jobs() -> None:
    lapsed = Job.objects.filter(lease_until__lte=Now())
    if not lapsed.exists():
        return
    with transaction.atomic():
        for job in lapsed.select_for_update(skip_locked=True):
            details = {"job": job.pk, "attempt": job.attempt, "worker": job.worker}
            logger.warning("lease lapsed", extra={**details, "requeued": retry_or_fail(job)})


def write_off(worker: str) -> None:
    """For a worker that is known to be dead, so that its job need not wait out the lease."""
    Worker.objects.filter(name=worker).delete()
    Job.objects.running().filter(worker=worker).update(lease_until=Now() - timedelta(seconds=1))
    recover_lapsed_jobs()


def drop_expired_answers() -> None:
    """This also deletes each one's job, which holds the prompt of a call whose web process has died."""
    expired = Answer.objects.filter(expires_at__lt=Now())
    if expired.exists():
        expired.delete()
    erase_deleted_rows()


def expire_anonymous() -> None:
    """Delete some of what was made with no account and is past its age. The examples stay."""
    if not (days := settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS):
        return
    expired = Q(owner=None, created_at__lt=Now() - timedelta(days=days))
    ended, example = ~Q(status__in=UNFINISHED), Q(client=CLIENT)
    _delete_some("traces", TraceRow.objects.filter(expired, ended, is_example=False), EXPIRY_BATCH)
    # A study may have thousands of rows.
    _delete_some("studies", Study.objects.filter(expired, ended, ~example), 1)
    _delete_some("collections", Collection.objects.filter(expired, ~example), EXPIRY_BATCH)


def _delete_some(kind: str, rows: QuerySet[AnyOwned], most: int) -> None:
    if ids := list(rows.values_list("pk", flat=True)[:most]):
        rows.filter(pk__in=ids).delete()
        logger.info("%s expired", kind, extra={"count": len(ids)})


def _delete_dead_workers() -> None:
    dead = Worker.objects.filter(alive_until__lt=Now() - DEAD_WORKER_LIFETIME)
    if dead.exists():
        dead.delete()
