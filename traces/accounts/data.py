"""An account's data: download all of it, or delete it with the account."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_safe

from inference.format.bundle import bundle_chunks
from traces.access.export import each_row, own_ids
from traces.access.kinds import KINDS
from traces.access.ownership import owned_by
from traces.access.viewers import Viewer, browser_of, viewer_of
from traces.accounts import adoption
from traces.accounts.forms import DeleteAccountForm
from traces.errors import Conflict
from traces.models import TraceRow
from traces.models.owned import lock_for_deletion
from traces.web.responses import streamed


def exporter(viewer: Viewer) -> Viewer:
    """An account takes along only its own: what its browser owns may be the last user's."""
    return viewer if viewer.user_id is None else replace(viewer, browser="")


def owns_anything(viewer: Viewer) -> bool:
    return any(kind.owned_by(viewer).exists() for kind in KINDS)


def _zip_chunks(viewer: Viewer) -> Iterator[bytes]:
    """The export as a stream, which holds one trace, or a few of a study's cases, at a time."""
    return bundle_chunks(member for kind in KINDS for member in kind.export(viewer))


def delete_account(user: User) -> None:
    """What it owns goes one at a time, so that jobs stop and no long transaction holds up the site."""
    _remove_owned(user)
    with transaction.atomic():
        lock_for_deletion(User.objects.filter(pk=user.pk))
        # Nothing more can be added now, but something may have been added meanwhile.
        _remove_owned(user)
        user.delete()


def _remove_owned(user: User) -> None:
    for kind in KINDS:
        for row in each_row(kind.model, own_ids(kind.model, Viewer(user_id=user.pk))):
            kind.remove(row)


@never_cache
@require_safe
def download_traces(request: HttpRequest) -> HttpResponseBase:
    """For an account, an API token, or a browser with no account."""
    viewer = exporter(viewer_of(request))
    if not owns_anything(viewer):
        advice = "Are you signed in?" if viewer.is_anonymous else "First move them into your account."
        raise Conflict(f"There is nothing to download: you have no traces here. {advice}")
    traces = list(TraceRow.objects.filter(owned_by(viewer)).only("step_count", "stored_bytes", "text_bytes"))
    name = f"traces-{timezone.now():%Y-%m-%d}.zip"
    return streamed(request, traces, partial(_zip_chunks, viewer), "application/zip", name)


@login_required
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def delete_account_page(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = DeleteAccountForm(request, request.POST if request.method == "POST" else None)
    if form.is_valid():
        delete_account(user)
        logout(request)
        messages.success(
            request, "Your account is deleted, with its traces, studies, collections and tokens."
        )
        return redirect("gallery")
    context = {
        "form": form,
        **{f"{kind.name}_count": kind.rows.filter(owner=user).count() for kind in KINDS},
        "adopted_count": len(adoption.taken_unasked(user.pk, browser_of(request))),
    }
    return render(request, "accounts/delete.html", context)
