"""What the admin pages of all owned kinds share."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import model_ngettext
from django.db.models import QuerySet
from django.http import HttpRequest

from traces.access.kinds import kind_of
from traces.models import Owned
from traces.models.text import storable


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
        kind_of(self.model).remove(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for row in queryset:
            self.delete_model(request, row)
