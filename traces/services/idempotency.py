"""Idempotency: of several requests with one fingerprint, the first acts and the others get its answer.

The primary key decides who is first, so it holds across web processes. An answer may carry a session
cookie, an API token or a manage key. It is encrypted with the fingerprint, of which only a hash is stored.
"""

from base64 import urlsafe_b64encode
from dataclasses import dataclass
from datetime import timedelta

from cryptography.fernet import Fernet
from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.db.models.functions import Length
from django.utils import timezone

from traces.models import Submission
from traces.models.secret import digest
from traces.queue.waiting import polls
from traces.services.errors import TryLater

ANSWER_LIFETIME = timedelta(days=1)
# Kept answers are in no quota, so a large one makes way for the next large one after a short while.
LARGE_ANSWER_BYTES, LARGE_ANSWER_LIFETIME = 2**16, timedelta(minutes=10)
# A first request that is still unanswered after this long died with its process.
ABANDONED_AFTER = timedelta(minutes=2)
DOUBLE_CLICK = timedelta(seconds=0.5)


@dataclass(frozen=True)
class Request:
    """`fingerprint` is 32 bytes that only the sender of this very request can produce."""

    fingerprint: bytes
    page_view: str

    @property
    def id(self) -> str:
        return digest(self.fingerprint.hex())

    @property
    def cipher(self) -> Fernet:
        return Fernet(urlsafe_b64encode(self.fingerprint))


@dataclass(frozen=True)
class Earlier:
    """`was_seen`: the browser has opened another page since, so this is no double click or retry."""

    answer: bytes
    was_seen: bool
    row: Submission

    def forget(self) -> None:
        """Only this very row: a request beside this one may have replaced it already."""
        Submission.objects.filter(pk=self.row.pk, received_at=self.row.received_at).delete()


def begin(request: Request) -> Earlier | None:
    """None if the request is the first, which must then `finish` or `release`. Else it waits for that one."""
    arrived = timezone.now()
    is_expired = Q(received_at__lt=arrived - ANSWER_LIFETIME)
    is_abandoned = Q(pk=request.id, answer="", received_at__lt=arrived - ABANDONED_AFTER)
    Submission.objects.filter(is_expired | is_abandoned).delete()
    waiting = polls(settings.HEATMAP_WAIT_SECONDS)
    while True:
        row = Submission.objects.filter(pk=request.id).first()
        if row is None and _insert(request):
            return None
        if row is not None and row.answer:
            was_seen = row.page_view != request.page_view and arrived - row.received_at > DOUBLE_CLICK
            return Earlier(request.cipher.decrypt(row.answer), was_seen, row)
        if next(waiting, None) is None:
            raise TryLater("This was sent twice, and the first is still being worked on.", retry_after=5)


def finish(request: Request, answer: bytes) -> None:
    if len(answer) > LARGE_ANSWER_BYTES:
        earlier = Submission.objects.filter(received_at__lt=timezone.now() - LARGE_ANSWER_LIFETIME)
        # Base64 makes a stored answer a third longer.
        earlier.alias(size=Length("answer")).filter(size__gt=LARGE_ANSWER_BYTES * 4 // 3).delete()
    Submission.objects.filter(pk=request.id).update(answer=request.cipher.encrypt(answer).decode())


def release(request: Request) -> None:
    """For a request that changed nothing, so that it can be sent again."""
    Submission.objects.filter(pk=request.id).delete()


def _insert(request: Request) -> bool:
    try:
        with transaction.atomic():
            Submission.objects.create(id=request.id, page_view=request.page_view)
    except IntegrityError:
        return False
    return True
