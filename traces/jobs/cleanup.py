"""Periodic cleanup: lapsed leases and expired rows. Every watchdog runs it, and several may at once."""

import logging
from datetime import timedelta

from django.db import connection, transaction
from django.db.models.functions import Now

from traces.jobs.retry import retry_or_fail
from traces.models import Answer, Job, Worker

logger = logging.getLogger(__name__)

DEAD_WORKER_LIFETIME = timedelta(hours=1)
# Writers wait while SQLite's log is emptied, so it is not worth waiting long for a slow reader.
PATIENCE_MS = 100


def clean_up() -> None:
    drop_expired_answers()
    recover_lapsed_jobs()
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
    expired = Answer.objects.filter(expires_at__lt=Now(), paid_samples=None)
    if expired.exists():
        expired.delete()
    erase_deleted_rows()


def erase_deleted_rows() -> None:
    """Empty SQLite's write-ahead log, which holds old copies of pages that `secure_delete` has since blanked.

    If the database is too busy, nothing happens, and the next call makes up for it.
    """
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        (usual_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {PATIENCE_MS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_ms}")


def _delete_dead_workers() -> None:
    dead = Worker.objects.filter(alive_until__lt=Now() - DEAD_WORKER_LIFETIME)
    if dead.exists():
        dead.delete()
