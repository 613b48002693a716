from django import db, template
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest
from django.urls import reverse

register = template.Library()


@register.filter
def user_if_known(request: HttpRequest) -> AbstractBaseUser | AnonymousUser | None:
    """None on an error page that has no request, or whose error is that the database is down."""
    try:
        # The user is read lazily, by the first use of an attribute.
        return request.user if request.user.is_authenticated else AnonymousUser()
    except (AttributeError, db.Error):
        return None


@register.filter
def sign_in_url(request: HttpRequest) -> str:
    """The sign-in page, set to lead back to this one."""
    is_account_page = request.path.startswith(reverse("accounts:account"))
    target = request.GET.get("next") if is_account_page else request.get_full_path()
    return reverse("accounts:sign-in", query={"next": target} if target else None)
