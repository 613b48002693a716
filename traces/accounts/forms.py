from typing import Any

from django import forms
from django.contrib.auth import authenticate
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from traces.errors import LimitReached
from traces.models import ApiToken, operator_link

MAX_TOKENS = 20
PASSWORD_HELP = "At least 8 characters. Not a common password, and not only digits."


class SignUpForm(auth_forms.UserCreationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].help_text = "Letters, digits and @ . + - _. It is not shown on your traces."
        self.fields["password1"].help_text = PASSWORD_HELP
        self.fields["password2"].label, self.fields["password2"].help_text = "Password again", ""

    def clean_username(self) -> str:
        if self.cleaned_data["username"].lower() == operator_link.USERNAME:
            raise forms.ValidationError("This username is kept for the site’s operator. Choose another.")
        return super().clean_username()


class RevokesTokens(forms.Form):
    """For a form that sets a password: whoever knew the old one could have made an API token."""

    def __init__(self, user: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(user, *args, **kwargs)  # type: ignore[arg-type]  # The next class takes the user.
        self.tokens = user.api_tokens.all()
        if count := self.tokens.count():
            self.fields["revoke_tokens"] = forms.BooleanField(
                label=f"Also revoke the account’s {count} API token{pluralize(count)}",
                help_text="A token works without the password. Scripts that use one will need a new one.",
                initial=True,
                required=False,
            )

    def save(self, commit: bool = True) -> Any:
        if commit and self.cleaned_data.get("revoke_tokens"):
            self.tokens.delete()
        return super().save(commit)  # type: ignore[misc]


class PasswordResetForm(RevokesTokens, auth_forms.AdminPasswordChangeForm):
    """The operator's, for another user's password."""


class PasswordForm(RevokesTokens, auth_forms.PasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["old_password"].label = "Current password"
        self.fields["new_password1"].help_text = PASSWORD_HELP
        self.fields["new_password2"].label, self.fields["new_password2"].help_text = "New password again", ""


class TokenForm(forms.ModelForm):
    class Meta:
        model = ApiToken
        fields = ["name"]
        labels = {"name": "Name of a new token"}
        help_texts = {"name": "Where you will use it, such as “laptop” or “CI”."}

    def __init__(self, user: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.user = user

    def clean_name(self) -> str:
        if self.user.api_tokens.count() >= MAX_TOKENS:
            raise forms.ValidationError(f"An account may have {MAX_TOKENS} tokens. Revoke one first.")
        return self.cleaned_data["name"]


class DeleteAccountForm(forms.Form):
    password = forms.CharField(
        label="Your password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )

    def __init__(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.request = request

    def clean_password(self) -> str:
        """Checked as a sign-in is, so that guesses are limited here too."""
        password = self.cleaned_data["password"]
        try:
            user = authenticate(self.request, username=self.request.user.get_username(), password=password)
        except LimitReached as error:
            raise forms.ValidationError(error.message) from None
        if user is None:
            raise forms.ValidationError("That is not your password. Nothing was deleted.")
        return password
