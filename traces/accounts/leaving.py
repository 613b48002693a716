"""Views for leaving the site: take all one's traces along, and delete the account."""

from typing import cast

from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from traces.accounts.forms import DeleteAccountForm
from traces.services import adoption, leaving
from traces.services.access.viewers import browser_of


@login_required
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def delete_account(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = DeleteAccountForm(request, request.POST if request.method == "POST" else None)
    if form.is_valid():
        leaving.delete_account(user)
        logout(request)
        messages.success(request, "Your account is deleted, with its traces and tokens.")
        return redirect("gallery")
    context = {
        "form": form,
        "trace_count": user.traces.count(),
        "adopted_count": adoption.adopted(user.pk, browser_of(request)).count(),
    }
    return render(request, "accounts/delete.html", context)
