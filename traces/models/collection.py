"""A collection: saved views of traces, comparisons and studies, in order and with captions."""

from typing import Any

from django.db import models

from traces.models.owned import ID_LENGTH, Owned, OwnedQuerySet, Visibility, new_id
from traces.models.study import Study
from traces.models.trace import TraceRow

CAPTION_LENGTH = 2000
NAME_LENGTH = 80
MAX_ITEMS = 500
# An item's ids, numbers and entries in indexes, roughly.
ITEM_BYTES = 300


class Collection(Owned):
    # The secret of the exercise link; empty while there is none. It is kept as it is, to be shown again.
    contribution_key = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True)
    instructions = models.TextField(blank=True)
    # The fields that the link fills the form with, as JSON. A JSON column could not hold a NUL.
    exercise = models.TextField(default="{}")

    objects = OwnedQuerySet["Collection"].as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["visibility", "created_at"], name="collection_by_age"),
            models.Index(fields=["browser_hash", "created_at"], name="collection_by_browser"),
        ]

    def get_absolute_url(self) -> str:
        return f"/c/{self.id}/"


class ItemKind(models.TextChoices):
    TRACE = "trace"
    COMPARISON = "comparison"
    STUDY = "study"
    # A paragraph by itself, which is the item's caption.
    TEXT = "text"


# The columns of an item that can hold what it shows.
SUBJECT_COLUMNS = ("trace", "other_trace", "study")


def set_null_and_forget_student(collector: Any, field: Any, items: Any, using: str) -> None:
    """An `on_delete` rule: a student who deletes their trace, or their account, takes their name back too."""
    collector.add_field_update(field.model._meta.get_field("student_name"), "", items)
    models.SET_NULL(collector, field, items, using)


class CollectionItem(models.Model):
    """It holds none of its subject's text, so that closing or deleting the subject takes effect at once."""

    id = models.CharField(primary_key=True, max_length=ID_LENGTH, default=new_id, editable=False)
    collection = models.ForeignKey(Collection, models.CASCADE, related_name="items")
    is_contribution = models.BooleanField(default=False)
    # The exercise link that a contribution came through. Run again uses it for as long as it is open.
    contribution_key = models.CharField(max_length=ID_LENGTH, blank=True, db_default="", default="")
    # What a contributor typed. Only the collection's owner is shown it.
    student_name = models.CharField(max_length=NAME_LENGTH, blank=True, db_default="", default="")
    position = models.PositiveIntegerField()
    caption = models.TextField(blank=True)
    # `set_caption` keeps these two in step with it.
    caption_html = models.TextField(blank=True, editable=False, db_default="", default="")
    stored_bytes = models.PositiveIntegerField(editable=False, db_default=ITEM_BYTES, default=ITEM_BYTES)

    kind = models.CharField(max_length=10, choices=ItemKind)
    trace = models.ForeignKey(TraceRow, set_null_and_forget_student, null=True, related_name="+")
    # A comparison's B, or the corrupted trace of a patching view.
    other_trace = models.ForeignKey(TraceRow, models.SET_NULL, null=True, related_name="+")
    study = models.ForeignKey(Study, models.SET_NULL, null=True, related_name="+")
    # The page's query string, less the ids above.
    view = models.TextField(blank=True)
    # An unlisted subject is shown only while the collection is no more widely visible than this.
    agreed_visibility = models.CharField(max_length=8, choices=Visibility, default=Visibility.PRIVATE)

    class Meta:
        ordering = ["is_contribution", "position"]

    def __str__(self) -> str:
        return f"item {self.position} of {self.collection_id}"

    def set_caption(self, caption: str, html: str) -> None:
        self.caption, self.caption_html = caption, html
        self.stored_bytes = ITEM_BYTES + len(f"{caption}{html}{self.view}{self.student_name}".encode())

    @property
    def subjects(self) -> list[Owned | None]:
        """What it cannot be shown without. None stands for one that was deleted."""
        if self.kind == ItemKind.TEXT:
            return []
        if self.kind == ItemKind.COMPARISON:
            return [self.trace, self.other_trace]
        return [getattr(self, self.kind)]
