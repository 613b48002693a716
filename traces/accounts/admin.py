"""The operator's tools: hide or remove a trace, revoke a token, and lift an account's sign-in wait."""

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from traces.accounts.attempts import lift_waits
from traces.models import ApiToken, TraceRow
from traces.models.text import storable
from traces.services import content, manage

admin.site.site_header = admin.site.site_title = "Token Heatmap Gallery"


class NoAddAdmin(admin.ModelAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


@admin.register(TraceRow)
class TraceAdmin(NoAddAdmin):
    list_display = ["title", "owner", "model_label", "visibility", "status", "is_hidden", "created_at"]
    list_filter = ["is_hidden", "visibility", "status", "is_imported"]
    list_select_related = ["owner"]
    ordering = ["-created_at"]
    search_fields = ["title"]
    search_help_text = "Words from the title or the text, a trace's id or link, or an owner's username."
    show_full_result_count = False
    readonly_fields = ["id", "title", "text", "owner", "model_label", "visibility", "status", "created_at"]
    fields = ["is_hidden", *readonly_fields]
    actions = ["hide", "show"]

    @admin.display(description="Text")
    def text(self, row: TraceRow) -> str:
        trace = content.text_so_far(row)
        return storable("".join(token.text for token in trace.tokens)) if trace else row.search_text

    @admin.action(description="Hide from everyone but the owner", permissions=["change"])
    def hide(self, request: HttpRequest, rows: QuerySet[TraceRow]) -> None:
        count = rows.update(is_hidden=True)
        self.message_user(request, f"Hid {count} trace{pluralize(count)}.")

    @admin.action(description="Stop hiding", permissions=["change"])
    def show(self, request: HttpRequest, rows: QuerySet[TraceRow]) -> None:
        count = rows.update(is_hidden=False)
        self.message_user(request, f"Stopped hiding {count} trace{pluralize(count)}.")

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[TraceRow], search_term: str
    ) -> tuple[QuerySet[TraceRow], bool]:
        term = storable(search_term.strip())
        if not term:
            return queryset, False
        found = TraceRow.objects.matching(term) | TraceRow.objects.filter(pk__in=term.split("/"))
        return queryset.filter(pk__in=found | TraceRow.objects.filter(owner__username=term)), False

    def save_model(self, request: HttpRequest, obj: TraceRow, form: object, change: bool) -> None:
        # A worker may be writing the row's other columns.
        obj.save(update_fields=["is_hidden"])

    def delete_model(self, request: HttpRequest, obj: TraceRow) -> None:
        manage.remove(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[TraceRow]) -> None:
        for row in queryset:
            manage.remove(row)


@admin.register(ApiToken)
class ApiTokenAdmin(NoAddAdmin):
    list_display = fields = readonly_fields = ("name", "user", "ending", "created_at", "last_used_at")
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]


admin.site.unregister(User)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):
    actions = ["lift_sign_in_wait"]

    @admin.action(description="Lift the sign-in wait", permissions=["change"])
    def lift_sign_in_wait(self, request: HttpRequest, users: QuerySet[User]) -> None:
        lift_waits(users)
        self.message_user(request, f"{len(users)} account{pluralize(len(users))} can sign in again at once.")
