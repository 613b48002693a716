"""A study in the database: its definition, its cases, and a light result for each case and variant."""

from typing import Any, Self

from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver

from traces.models.owned import Owned, OwnedQuerySet
from traces.models.trace import IN_GALLERY, UNFINISHED, Status, TraceRow


class CaseTable(models.Model):
    """The cases of one or more studies. Equal cases are stored once, and go with their last study."""

    # The SHA-256 of its cases' `cells`, in order.
    digest = models.CharField(primary_key=True, max_length=64)

    def __str__(self) -> str:
        return self.digest


class StudyQuerySet(OwnedQuerySet["Study"]):
    def in_gallery(self) -> Self:
        return self.filter(IN_GALLERY)

    def unfinished(self) -> Self:
        return self.filter(status__in=UNFINISHED)


class Study(Owned):
    status = models.CharField(max_length=9, choices=Status, default=Status.QUEUED)
    error_code = models.CharField(max_length=40, blank=True)
    error_message = models.TextField(blank=True)
    # An `inference.studies.definition.Definition`, packed in the format that `version` names.
    definition = models.BinaryField()
    version = models.PositiveSmallIntegerField()
    # The variants' catalog aliases, each once.
    model_labels = models.JSONField("models", default=list)
    case_table = models.ForeignKey(CaseTable, models.PROTECT, related_name="studies")
    case_count = models.PositiveIntegerField()
    variant_count = models.PositiveSmallIntegerField()
    # Restored from a ZIP file: this site has not checked it against its models, or measured its rows.
    is_imported = models.BooleanField(db_default=False, default=False)
    rows_done = models.PositiveIntegerField(default=0)
    # Of its definition, cases and results, for the quota. Cases count even if another study shares them.
    stored_bytes = models.PositiveBigIntegerField(default=0)
    # Since when a server has given no row, and what it last said. The next row clears both.
    retrying_since = models.DateTimeField(null=True, blank=True)
    retry_reason = models.TextField(blank=True, db_default="", default="")

    objects = StudyQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "studies"
        indexes = [
            models.Index(fields=["visibility", "status", "created_at"], name="study_by_age"),
            models.Index(fields=["status", "client"], name="study_by_status"),
            models.Index(fields=["browser_hash", "created_at"], name="study_by_browser"),
        ]

    def get_absolute_url(self) -> str:
        return f"/s/{self.id}/"

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def row_count(self) -> int:
        return self.case_count * self.variant_count

    @property
    def cases(self) -> models.QuerySet["StudyCase"]:
        return StudyCase.objects.filter(table=self.case_table_id)


@receiver(post_delete, sender=Study)
def _delete_unused_cases(instance: Study, **_: Any) -> None:
    """A study that is being saved with these cases locks their table too, so it keeps them or writes anew."""
    table = CaseTable.objects.select_for_update().filter(pk=instance.case_table_id).first()
    if table is not None and not table.studies.exists():
        table.delete()


class StudyCase(models.Model):
    table = models.ForeignKey(CaseTable, models.CASCADE, related_name="cases", db_index=False)
    index = models.PositiveIntegerField()
    # A JSON list of texts. It is bytes because a cell may hold NUL.
    cells = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["table", "index"], name="one_case_at_each_index")]

    def __str__(self) -> str:
        return f"case {self.index} of {self.table_id}"


class StudyResult(models.Model):
    """`row` is an `inference.studies.rows.Row` as JSON. The other columns copy from it what is queried."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="results", db_index=False)
    case = models.PositiveIntegerField()
    variant = models.PositiveSmallIntegerField()
    is_failed = models.BooleanField()
    expected = models.TextField(null=True)  # noqa: DJ001
    predicted = models.TextField(null=True)  # noqa: DJ001
    correct = models.BooleanField(null=True)
    margin = models.FloatField(null=True)
    coverage = models.FloatField(null=True)
    top_token = models.TextField(null=True)  # noqa: DJ001
    perplexity = models.FloatField(null=True)
    scored_tokens = models.PositiveIntegerField(null=True)
    correct_per_byte = models.BooleanField(null=True)
    probability = models.FloatField(null=True)
    has_answer = models.BooleanField(null=True)
    is_cut_off = models.BooleanField(null=True)
    row = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "case", "variant"], name="each_row_once")]

    def __str__(self) -> str:
        return f"case {self.case}, variant {self.variant} of {self.study_id}"


class StoredSummary(models.Model):
    """What a study's first `rows_done` rows come to. It can be deleted, and is then worked out anew."""

    study = models.OneToOneField(Study, models.CASCADE, primary_key=True, related_name="+")
    rows_done = models.PositiveIntegerField()
    # UTF-8, because a label may hold NUL.
    headline = models.BinaryField()
    # An `inference.studies.summary.StudySummary` as MessagePack, which keeps infinite numbers.
    summary = models.BinaryField()

    def __str__(self) -> str:
        return self.study_id


class StudyTrace(models.Model):
    """A trace that a row was opened as."""

    trace = models.OneToOneField(TraceRow, models.CASCADE, primary_key=True, related_name="study_row")
    study = models.ForeignKey(Study, models.CASCADE, related_name="opened")
    case = models.PositiveIntegerField()
    variant = models.PositiveSmallIntegerField()
    # The label that the trace scores, if there is one.
    label = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.trace_id
