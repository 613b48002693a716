"""The operator's tools: revoke a token, lift a sign-in wait, and delete an account."""

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from traces.accounts.attempts import lift_waits
from traces.accounts.data import delete_account
from traces.accounts.forms import PasswordResetForm
from traces.models import ApiToken
from traces.web.admin import NoAddAdmin

admin.site.site_header = admin.site.site_title = "Token Heatmap Gallery"


@admin.register(ApiToken)
class ApiTokenAdmin(NoAddAdmin):
    list_display = fields = readonly_fields = ("name", "user", "ending", "created_at", "last_used_at")
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]


admin.site.unregister(User)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):
    actions = ["lift_sign_in_wait"]
    change_password_form = PasswordResetForm
    change_user_password_template = "accounts/admin_password.html"

    @admin.action(description="Lift the sign-in wait", permissions=["change"])
    def lift_sign_in_wait(self, request: HttpRequest, users: QuerySet[User]) -> None:
        lift_waits(users)
        self.message_user(request, f"{len(users)} account{pluralize(len(users))} can sign in again at once.")

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        delete_account(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        for user in queryset:
            delete_account(user)
