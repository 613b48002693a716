"""The operator's tools: hide or remove what users made, revoke a token, and lift a sign-in wait."""

import json
from itertools import islice
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import model_ngettext
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from traces.accounts.attempts import lift_waits
from traces.accounts.forms import PasswordResetForm
from traces.models import ApiToken, Collection, Owned, Study, TraceRow
from traces.models.text import storable
from traces.studies import manage as studies_manage
from traces.studies.describe import definition_of
from traces.studies.results import cases_of
from traces.trace import manage, read

admin.site.site_header = admin.site.site_title = "Token Heatmap Gallery"


class NoAddAdmin(admin.ModelAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


class OwnedAdmin(NoAddAdmin):
    """For a trace, a study or the like. All that the operator can change is whether it is hidden."""

    list_select_related = ["owner"]
    ordering = ["-created_at"]
    search_fields = ["title"]
    search_help_text = "Words from the title or the text, its id or link, or an owner's username."
    show_full_result_count = False
    actions = ["hide", "show"]

    @admin.action(description="Hide from everyone but the owner", permissions=["change"])
    def hide(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        count = self.set_hidden(rows, True)
        self.message_user(request, f"Hid {count} {model_ngettext(self.opts, count)}.")

    @admin.action(description="Stop hiding", permissions=["change"])
    def show(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        count = self.set_hidden(rows, False)
        self.message_user(request, f"Stopped hiding {count} {model_ngettext(self.opts, count)}.")

    def set_hidden(self, rows: QuerySet[Any], is_hidden: bool) -> int:
        return rows.update(is_hidden=is_hidden)

    def remove(self, row: Any) -> None:
        row.delete()

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        term, rows = storable(search_term.strip()), self.model.objects
        if not term:
            return queryset, False
        found = rows.matching(term) | rows.filter(pk__in=term.split("/"))
        return queryset.filter(pk__in=found | rows.filter(owner__username=term)), False

    def save_model(self, request: HttpRequest, obj: Owned, form: object, change: bool) -> None:
        # A worker may be writing the row's other columns.
        self.set_hidden(self.model.objects.filter(pk=obj.pk), obj.is_hidden)

    def delete_model(self, request: HttpRequest, obj: Owned) -> None:
        self.remove(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for row in queryset:
            self.remove(row)


@admin.register(TraceRow)
class TraceAdmin(OwnedAdmin):
    list_display = ["title", "owner", "model_label", "visibility", "status", "is_hidden", "created_at"]
    list_filter = ["is_hidden", "visibility", "status", "is_imported"]
    readonly_fields = [
        "id",
        "title",
        "description",
        "text",
        "owner",
        "model_label",
        "visibility",
        "status",
        "created_at",
    ]
    fields = ["is_hidden", *readonly_fields]

    @admin.display(description="Text")
    def text(self, row: TraceRow) -> str:
        trace = read.text_so_far(row)
        return storable("".join(token.text for token in trace.tokens)) if trace else row.search_text

    def remove(self, row: TraceRow) -> None:
        manage.remove(row)


@admin.register(Study)
class StudyAdmin(OwnedAdmin):
    list_display = ["title", "owner", "case_count", "visibility", "status", "is_hidden", "created_at"]
    list_filter = ["is_hidden", "visibility", "status"]
    readonly_fields = [
        "id",
        "title",
        "description",
        "variants",
        "first_cases",
        "owner",
        "visibility",
        "status",
        "created_at",
    ]
    fields = ["is_hidden", *readonly_fields]

    def variants(self, study: Study) -> str:
        return storable(json.dumps(definition_of(study).as_request(), ensure_ascii=False))

    def first_cases(self, study: Study) -> str:
        return storable("\n".join(" | ".join(cells)[:500] for cells in islice(cases_of(study), 20)))

    def set_hidden(self, rows: QuerySet[Study], is_hidden: bool) -> int:
        return studies_manage.set_hidden(rows, is_hidden)

    def remove(self, row: Study) -> None:
        studies_manage.remove(row)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would load and list every case and row."""
        return [str(study) for study in objs], {"studies": len(objs)}, set(), []


@admin.register(Collection)
class CollectionAdmin(OwnedAdmin):
    list_display = ["title", "owner", "visibility", "is_hidden", "created_at"]
    list_filter = ["is_hidden", "visibility"]
    readonly_fields = ["id", "title", "description", "captions", "instructions", "owner", "visibility"]
    fields = ["is_hidden", *readonly_fields]

    def captions(self, collection: Collection) -> str:
        return "\n\n".join(collection.items.exclude(caption="").values_list("caption", flat=True))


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
