"""Views for an account's data: download all of it, or delete it with the account."""

from functools import partial
from typing import cast

from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_safe

from traces.access.viewers import browser_of, viewer_of
from traces.accounts import adoption, deletion
from traces.accounts.export import writing
from traces.accounts.forms import DeleteAccountForm
from traces.errors import Conflict
from traces.web.responses import streamed


@never_cache
@require_safe
def download_traces(request: HttpRequest) -> HttpResponseBase:
    """For an account, an API token, or a browser with no account."""
    viewer = writing.exporter(viewer_of(request))
    if not writing.owns_anything(viewer):
        advice = "Are you signed in?" if viewer.is_anonymous else "First move them into your account."
        raise Conflict(f"There is nothing to download: you have no traces here. {advice}")
    traces = writing.own_traces(viewer)
    response = streamed(request, traces, partial(writing.zip_chunks, viewer, traces), "application/zip")
    response["Content-Disposition"] = f'attachment; filename="traces-{timezone.now():%Y-%m-%d}.zip"'
    return response


@login_required
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def delete_account(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = DeleteAccountForm(request, request.POST if request.method == "POST" else None)
    if form.is_valid():
        deletion.delete_account(user)
        logout(request)
        messages.success(
            request, "Your account is deleted, with its traces, studies, collections and tokens."
        )
        return redirect("gallery")
    context = {
        "form": form,
        "trace_count": user.traces.count(),
        "study_count": user.study_set.count(),
        "collection_count": user.collection_set.count(),
        "adopted_count": len(adoption.taken_unasked(user.pk, browser_of(request))),
    }
    return render(request, "accounts/delete.html", context)
