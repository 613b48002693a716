"""Receivers of `user_logged_in`: what happens on every sign-in, a sign-up and the admin's included."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.http import HttpRequest
from django.middleware.csrf import CSRF_SECRET_LENGTH
from django.template.loader import render_to_string

from traces.access.kinds import name_of
from traces.access.viewers import browser_of
from traces.accounts.adoption import adoptable
from traces.models import KnownBrowser


def offer_adoption(request: HttpRequest, **_: Any) -> None:
    if things := adoptable(browser_of(request)):
        context = {"titles": [thing.title for thing in things], "what": name_of(things)}
        messages.info(request, render_to_string("accounts/adoption_notice.html", context), fail_silently=True)


def remember_browser(request: HttpRequest, user: AbstractBaseUser, **_: Any) -> None:
    if browser := browser_of(request):
        KnownBrowser.objects.get_or_create(user_id=user.pk, browser_hash=browser)


def keep_open_forms_valid(request: HttpRequest, **_: Any) -> None:
    """Undo Django's change of the CSRF secret, which would expire the forms in every other tab.

    A secret known from before is of no use to another site: the Origin check and SameSite still refuse it.
    """
    secret = request.COOKIES.get(settings.CSRF_COOKIE_NAME, "")
    if len(secret) == CSRF_SECRET_LENGTH and secret.isascii() and secret.isalnum():
        request.META["CSRF_COOKIE"] = secret
