"""Make every request safe to send twice: the first acts, and a repeat gets its answer, cookies included.

A repeat has the same address, content, sender and key. An API call's key is its `Idempotency-Key` header.
A form's is its CSRF token, which Django masks anew for each page that it renders.
"""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus
from typing import Any

import msgspec
from cryptography.fernet import Fernet
from django import db
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin

from inference.errors import InvalidInput
from traces.access.viewers import address_of, browser_of
from traces.errors import TryLater
from traces.jobs.waiting import polls
from traces.models import Submission
from traces.models.secret import digest
from traces.web.browser import PAGE_VIEW_COOKIE
from traces.web.error_pages import refusal

ANSWER_LIFETIME = timedelta(days=1)
# Kept answers are in no quota, so a large one makes way for the next large one after a short while.
LARGE_ANSWER_BYTES, LARGE_ANSWER_LIFETIME = 2**16, timedelta(minutes=10)
# A first request that is still unanswered after this long died with its process.
ABANDONED_AFTER = timedelta(minutes=2)
DOUBLE_CLICK = timedelta(seconds=0.5)
# The answers of a request that changed something. A form that is shown again has 200 or an error.
TOOK_EFFECT = (HTTPStatus.CREATED, HTTPStatus.ACCEPTED, HTTPStatus.FOUND)
# A UUID has 36 characters, and each of this site's own secrets more than this too.
UNGUESSABLE_LENGTH = 20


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


class Answer(msgspec.Struct):
    """`sessions` holds the session cookie before and after, since a repeat may come with either."""

    status: int
    headers: dict[str, str]
    cookies: list[str]
    content: bytes
    sessions: list[str]

    @classmethod
    def of(cls, request: HttpRequest, response: HttpResponse) -> "Answer":
        new_session = response.cookies.get(settings.SESSION_COOKIE_NAME)
        return cls(
            response.status_code,
            dict(response.items()),
            [cookie.OutputString() for cookie in response.cookies.values()],
            response.content,
            [_session(request), *([new_session.value] if new_session else [])],
        )

    def response(self) -> HttpResponse:
        response = HttpResponse(self.content, status=self.status, headers=self.headers)
        for cookie in self.cookies:
            response.cookies.load(cookie)
        return response


class RepeatMiddleware(MiddlewareMixin):
    """It stands outside the session's middleware, so that it sees the cookie of a sign-in."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        key = _key(request, view)
        if not key:
            return None
        if _is_guessable(request, key):
            message = (
                f"Without credentials, Idempotency-Key must have at least {UNGUESSABLE_LENGTH} characters, "
                f"since whoever guesses it gets your answer; found {len(key)}. Use a random UUID."
            )
            return refusal(request, InvalidInput(message), view)
        submission = Request(_fingerprint(request, key), digest(request.COOKIES.get(PAGE_VIEW_COOKIE, "")))
        try:
            while earlier := begin(submission):
                answer = msgspec.msgpack.decode(earlier.answer, type=Answer)
                # Back brings a form back with its old key, and sending it then is meant.
                is_deliberate = answer.status == HTTPStatus.FOUND and earlier.was_seen
                if _session(request) in answer.sessions and not is_deliberate:
                    return answer.response()
                earlier.forget()
        except TryLater as error:
            return refusal(request, error, view)
        except db.Error:
            # The view meets the same fault, and names it.
            return None
        request.submission = submission  # type: ignore[attr-defined]
        return None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if submission := getattr(request, "submission", None):
            # The work is done by now, so a failure to note it must not hide the answer.
            with suppress(db.Error):
                if isinstance(response, HttpResponse) and response.status_code in TOOK_EFFECT:
                    finish(submission, msgspec.msgpack.encode(Answer.of(request, response)))
                else:
                    release(submission)
        return response


def _key(request: HttpRequest, view: Callable[..., Any]) -> str:
    if request.method != "POST":
        return ""
    if request.path_info.startswith("/api/"):
        return request.headers.get("Idempotency-Key", "")
    token = "" if getattr(view, "csrf_exempt", False) else request.POST.get("csrfmiddlewaretoken", "")
    # A script may send the cookie's own, shorter value, which is the same in all its requests.
    return token if len(token) == CSRF_TOKEN_LENGTH else ""


def _is_guessable(request: HttpRequest, key: str) -> bool:
    """True if nothing secret tells this sender from another at the same address.

    Another scheme than Bearer is a proxy's password, which a whole class may share.
    """
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    secrets = [key, browser_of(request), _session(request), request.headers.get("X-Manage-Key", "")]
    return max(map(len, [*secrets, token if scheme.lower() == "bearer" else ""])) < UNGUESSABLE_LENGTH


def _fingerprint(request: HttpRequest, key: str) -> bytes:
    credentials = [request.headers.get(name) for name in ("Authorization", "X-Manage-Key")]
    sender = [browser_of(request) or address_of(request), *credentials]
    described = ascii([key, request.get_full_path(), sender, _content(request)])
    return salted_hmac("heatmap.submission", described, algorithm="sha256").digest()


def _content(request: HttpRequest) -> object:
    if request.content_type != "multipart/form-data":
        return hashlib.sha256(request.body).hexdigest()
    # Its boundary differs each time, so the parts are compared.
    files = [(name, [_file_digest(file) for file in uploads]) for name, uploads in request.FILES.lists()]
    texts = [(name, [digest(text) for text in values]) for name, values in request.POST.lists()]
    return texts, files


def _file_digest(file: UploadedFile) -> str:
    hashed = hashlib.sha256(ascii(file.name).encode())
    for chunk in file.chunks():
        hashed.update(chunk)
    file.seek(0)
    return hashed.hexdigest()


def _session(request: HttpRequest) -> str:
    return request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")
