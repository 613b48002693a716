"""Make every form safe to send twice: a repeat gets the first answer again, cookies included.

A repeat has the same address, content, sender and key. An API call's key is its `Idempotency-Key` header.
A form's is its CSRF token, which Django masks anew for each page that it renders.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from django import db
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin

from inference.errors import InvalidInput
from traces.middleware.errors import refusal
from traces.middleware.history import PAGE_VIEW_COOKIE
from traces.models.secret import digest
from traces.services import idempotency
from traces.services.access.addresses import address_of
from traces.services.access.viewers import browser_of
from traces.services.errors import TryLater

# The answers of a request that changed something. A form that is shown again has 200 or an error.
TOOK_EFFECT = (HTTPStatus.CREATED, HTTPStatus.ACCEPTED, HTTPStatus.FOUND)
# A UUID has 36 characters, and each of this site's own secrets more than this too.
UNGUESSABLE_LENGTH = 20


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
        submission = idempotency.Request(
            _fingerprint(request, key), digest(request.COOKIES.get(PAGE_VIEW_COOKIE, ""))
        )
        try:
            while earlier := idempotency.begin(submission):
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
                    idempotency.finish(submission, msgspec.msgpack.encode(Answer.of(request, response)))
                else:
                    idempotency.release(submission)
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
