"""Periodic cleanup: lapsed leases and expired rows. Every watchdog runs it, and several may at once."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models.functions import Now

from traces.access.quota import expire_anonymous
from traces.jobs.erase import erase_deleted_rows
from traces.jobs.retry import retry_or_fail
from traces.models import Answer, Job, Worker

logger = logging.getLogger(__name__)

DEAD_WORKER_LIFETIME = timedelta(hours=1)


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


def _delete_dead_workers() -> None:
    dead = Worker.objects.filter(alive_until__lt=Now() - DEAD_WORKER_LIFETIME)
    if dead.exists():
        dead.delete()
