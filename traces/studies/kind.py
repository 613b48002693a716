"""Studies in the table of owned kinds, and in the admin."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.contrib import admin
from django.db import transaction
from django.db.models import Q, QuerySet, Sum
from django.http import HttpRequest

from traces.access.export import Copies
from traces.access.kinds import Card, Kind
from traces.models import Study, TraceRow
from traces.models.text import storable
from traces.models.trace import UNFINISHED
from traces.studies.describe import definition_of, headlines_of
from traces.studies.export import restore_study, study_members
from traces.studies.queue import remove_study
from traces.studies.results import cases_of
from traces.web.admin import OwnedAdmin


@dataclass(frozen=True)
class StudyCard(Card):
    finding: str


class StudyKind(Kind[Study]):
    model = Study
    url_prefix = "/s/"
    # SQLite cannot look into a JSON list, so its text is searched.
    made_by = staticmethod(lambda label: Q(model_labels__icontains=json.dumps(label)))
    may_expire = ~Q(status__in=UNFINISHED)
    # A study may have thousands of rows.
    expiry_batch = 1
    export = staticmethod(study_members)
    restore_rank = 0

    def cards(self, rows: Sequence[Study]) -> list[StudyCard]:
        headlines = headlines_of(rows)
        return [StudyCard(study, headlines.get(study.pk, "")) for study in rows]

    def remove(self, row: Study) -> None:
        remove_study(row)

    def stored_bytes(self, whose: Q) -> int:
        return int(self.rows.filter(whose).aggregate(size=Sum("stored_bytes", default=0))["size"])

    def restore(self, copies: Copies, found: Sequence[str]) -> None:
        for name in found:
            restore_study(copies, name)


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

    @transaction.atomic
    def set_hidden(self, rows: QuerySet[Study], is_hidden: bool) -> int:
        """The traces that their rows were opened as go along, since they repeat the text."""
        changed = rows.exclude(is_hidden=is_hidden)
        TraceRow.objects.filter(study_row__study__in=changed).update(is_hidden=is_hidden)
        return rows.update(is_hidden=is_hidden)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would load and list every case and row."""
        return [str(study) for study in objs], {"studies": len(objs)}, set(), []
