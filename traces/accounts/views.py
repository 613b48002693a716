from typing import Any, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.contrib.messages.views import SuccessMessageMixin
from django.db import IntegrityError, transaction
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST
from django.views.generic import FormView

from traces.access.kinds import name_of
from traces.access.lookup import ID
from traces.access.viewers import browser_of, viewer_of
from traces.accounts import adoption
from traces.accounts.attempts import count_sign_up
from traces.accounts.data import exporter, owns_anything
from traces.accounts.forms import PasswordForm, SignUpForm, TokenForm
from traces.errors import Forbidden, LimitReached, headers_of
from traces.models import ApiToken


class LimitedFormView(FormView):
    """A refusal is shown on the form, with 429 and Retry-After."""

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().post(request, *args, **kwargs)
        except LimitReached as error:
            form = self.get_form_class()(initial={"username": request.POST.get("username", "")})
            context = self.get_context_data(form=form, refusal=error.message)
            return self.render_to_response(context, status=429, headers=headers_of(error))

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        site = {"is_sign_up_open": settings.HEATMAP_SIGN_UP, "contact": settings.HEATMAP_CONTACT}
        return super().get_context_data(**site, **kwargs)


class SignInView(auth_views.LoginView, LimitedFormView):
    template_name = "accounts/sign_in.html"


@method_decorator([sensitive_post_parameters(), never_cache], name="dispatch")
class SignUpView(auth_views.RedirectURLMixin, LimitedFormView):
    template_name = "accounts/sign_up.html"
    form_class = SignUpForm
    next_page = settings.LOGIN_REDIRECT_URL

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not settings.HEATMAP_SIGN_UP:
            raise Forbidden(f"Sign-up is closed here. For an account, ask {settings.HEATMAP_CONTACT}.")
        return super().dispatch(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(next=self.get_redirect_url(), **kwargs)

    def form_valid(self, form: BaseForm) -> HttpResponse:
        count_sign_up(self.request)
        # The password is hashed first, since that is slow and the transaction holds a lock.
        user = cast(SignUpForm, form).save(commit=False)
        try:
            with transaction.atomic():
                user.save()
        except IntegrityError:
            form.add_error("username", "Someone has just taken this username.")
            return self.form_invalid(form)
        login(self.request, user)
        return super().form_valid(form)


class PasswordView(SuccessMessageMixin, auth_views.PasswordChangeView):
    template_name = "accounts/password.html"
    form_class = PasswordForm
    success_url = reverse_lazy("accounts:account")

    def get_success_message(self, cleaned_data: dict[str, str]) -> str:
        revoked = " Your API tokens are revoked." if cleaned_data.get("revoke_tokens") else ""
        return f"Your password is changed. Other browsers have been signed out.{revoked}"


@login_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def account(request: HttpRequest) -> HttpResponse:
    user, secret = cast(User, request.user), None
    form = TokenForm(user, request.POST if request.method == "POST" else None)
    if form.is_valid():
        # Shown in this very response: a redirect would have to keep the secret somewhere.
        secret, form = ApiToken.objects.issue(user.pk, form.cleaned_data["name"]), TokenForm(user)
    context = {
        "form": form,
        "secret": secret,
        "tokens": user.api_tokens.all(),
        "adoptable": adoption.adoptable(browser_of(request)),
        "adopted": adoption.taken_unasked(user.pk, browser_of(request)),
        "owns_anything": owns_anything(exporter(viewer_of(request))),
    }
    return render(request, "accounts/account.html", context, status=201 if secret else 200)


@login_required
@require_POST
def adopt(request: HttpRequest) -> HttpResponse:
    """Move the ticked ones of this browser's traces, studies and collections into the account, or all."""
    chosen = None if "all" in request.POST else _ticked(request)
    if moved := adoption.adopt(cast(User, request.user).pk, browser_of(request), chosen):
        messages.success(request, f"Moved {name_of(moved)} into your account.")
    else:
        messages.warning(request, "Tick what you want to move.")
    return redirect("accounts:account")


@login_required
@require_POST
def settle_adoption(request: HttpRequest) -> HttpResponse:
    """Keep the traces that signing in took from this browser, or give the ticked ones back."""
    user, browser = cast(User, request.user), browser_of(request)
    if "keep" in request.POST:
        adoption.keep(user.pk, browser)
        messages.success(request, "They stay in your account.")
    elif given := adoption.give_back(user.pk, browser, _ticked(request)):
        messages.success(request, f"Gave {name_of(given)} back to this browser.")
    else:
        messages.warning(request, "Tick the traces to give back.")
    return redirect("accounts:account")


@login_required
@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(ApiToken, pk=token_id, user=request.user)
    token.delete()
    messages.success(request, f"The token “{token.name}” is revoked.")
    return redirect("accounts:account")


def _ticked(request: HttpRequest) -> list[str]:
    return [pk for pk in request.POST.getlist("trace") if ID.fullmatch(pk)]
