from typing import Any

from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.http import HttpRequest

from traces.services.access.ownership import adopt
from traces.services.access.viewers import browser_of


def adopt_browser_traces(request: HttpRequest, user: AbstractBaseUser, **_: Any) -> None:
    """On signing in, what this browser made before becomes the account's."""
    if count := adopt(user.pk, browser_of(request)):
        made = (
            "The trace made in this browser is"
            if count == 1
            else f"The {count} traces made in this browser are"
        )
        messages.success(request, f"{made} now in your account.", fail_silently=True)
