"""Traces in the table of owned kinds, and in the admin."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.contrib import admin
from django.db.models import Q, Sum

from traces import storage
from traces.access.kinds import Card, Kind
from traces.jobs.answer_cache import imported_answer_bytes
from traces.models import Status, TraceRow
from traces.models.text import storable
from traces.models.trace import UNFINISHED
from traces.trace import queue
from traces.trace.export import listed_traces, restore_traces, trace_members
from traces.web.admin import OwnedAdmin


@dataclass(frozen=True)
class TraceCard(Card):
    preview: storage.Preview | None


class TraceKind(Kind[TraceRow]):
    model = TraceRow
    url_prefix = "/t/"
    sort_columns = ("created_at", "perplexity", "step_count")
    made_by = staticmethod(lambda label: Q(model_label=storable(label)))
    may_expire = Q(is_example=False) & ~Q(status__in=UNFINISHED)
    remove = staticmethod(queue.remove)
    export = staticmethod(trace_members)
    find_in = staticmethod(listed_traces)
    restore = staticmethod(restore_traces)
    # A trace may be a study's row.
    restore_rank = 1

    def cards(self, rows: Sequence[TraceRow]) -> list[TraceCard]:
        previews = storage.load_previews(rows)
        return [TraceCard(row, previews.get(row.pk)) for row in rows]

    def stored_bytes(self, whose: Q) -> int:
        # Naming every status lets the index on status and client serve.
        rows = self.rows.filter(whose, status__in=Status.values)
        return int(rows.aggregate(size=Sum("stored_bytes", default=0))["size"]) + imported_answer_bytes(rows)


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
        trace = storage.load_trace(row)
        return storable("".join(token.text for token in trace.tokens)) if trace else row.search_text
