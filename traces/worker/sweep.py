"""Periodic cleanup: lapsed leases and expired rows. Every watchdog runs it, and several may at once."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now

from traces.examples.listed import CLIENT
from traces.models import Answer, Collection, Job, Study, TraceRow, Worker
from traces.models.trace import UNFINISHED
from traces.queue.erase import erase_deleted_rows
from traces.worker.endings import retry_or_fail

logger = logging.getLogger(__name__)

DEAD_WORKER_LIFETIME = timedelta(hours=1)
# A few at a time, so that no deletion holds up the site.
EXPIRY_BATCH = 50


def sweep() -> None:
    drop_expired_answers()
    recover_lapsed_jobs()
    expire_anonymous_traces()
    expire_anonymous_studies()
    expire_anonymous_collections()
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


def expire_anonymous_traces() -> None:
    if not settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS:
        return
    old = TraceRow.objects.filter(
        created_at__lt=Now() - timedelta(days=settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS)
    )
    anonymous = old.filter(owner=None, is_example=False).exclude(status__in=UNFINISHED)
    if ids := list(anonymous.values_list("pk", flat=True)[:EXPIRY_BATCH]):
        anonymous.filter(pk__in=ids).delete()
        logger.info("traces expired", extra={"count": len(ids)})


def expire_anonymous_studies() -> None:
    """One at a time, since each may have thousands of rows."""
    if not settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS:
        return
    old = Study.objects.filter(created_at__lt=Now() - timedelta(days=settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS))
    if (
        study := old.filter(owner=None)
        .exclude(client=CLIENT)
        .exclude(status__in=UNFINISHED)
        .only("pk")
        .first()
    ):
        study.delete()
        logger.info("study expired")


def expire_anonymous_collections() -> None:
    if not (days := settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS):
        return
    old = Collection.objects.filter(created_at__lt=Now() - timedelta(days=days), owner=None)
    if ids := list(old.exclude(client=CLIENT).values_list("pk", flat=True)[:EXPIRY_BATCH]):
        old.filter(pk__in=ids).delete()
        logger.info("collections expired", extra={"count": len(ids)})


def _delete_dead_workers() -> None:
    dead = Worker.objects.filter(alive_until__lt=Now() - DEAD_WORKER_LIFETIME)
    if dead.exists():
        dead.delete()
