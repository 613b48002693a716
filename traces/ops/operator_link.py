"""The one-time link that signs in whoever can read the terminal in which the site runs.

Its secret is the URL's fragment. Browsers put that in no request and no Referer, so it reaches no access log,
and a program that fetches the link for a preview cannot spend it. The page sends it in a POST.
"""

from datetime import timedelta

from django.contrib.auth import login
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from traces.errors import Forbidden
from traces.models import OperatorLink
from traces.models.operator_link import USERNAME
from traces.models.secret import digest, new_secret

LIFETIME = timedelta(minutes=10)


def invitation(site_url: str) -> str:
    """A new link, with the words to print before it."""
    OperatorLink.objects.filter(expires_at__lte=timezone.now()).delete()
    secret = new_secret()
    OperatorLink.objects.create(secret_hash=digest(secret), expires_at=timezone.now() + LIFETIME)
    link = f"{site_url.rstrip('/')}{reverse('operator-link')}#{secret}"
    return f"To add models, sign in as the operator. This link works once, within ten minutes:\n  {link}"


def spend(secret: str) -> User:
    """Of two requests with one secret, only the one whose deletion succeeds signs in."""
    deleted, _ = OperatorLink.objects.filter(pk=digest(secret), expires_at__gt=timezone.now()).delete()
    if not deleted:
        raise Forbidden(
            "This link was used already, is over ten minutes old, or is incomplete. "
            "For a new one, run “heatmap models link” on the site's machine."
        )
    defaults = {"is_staff": True, "is_superuser": True, "password": make_password(None)}
    user, _ = User.objects.get_or_create(username=USERNAME, defaults=defaults)
    if not (user.is_active and user.is_superuser):
        raise Forbidden(f"The account “{USERNAME}” is no active superuser. Sign in as another one.")
    return user


@sensitive_post_parameters()
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "accounts/operator_link.html")
    try:
        # Without JavaScript, the whole link is pasted into the field.
        login(request, spend(request.POST.get("secret", "").rpartition("#")[2].strip()))
    except Forbidden as error:
        if not request.user.is_superuser:
            return render(request, "accounts/operator_link.html", {"refusal": error.message}, status=403)
    return redirect("models")
