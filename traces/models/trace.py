"""A trace in the database: a light row for lists and access, and its bulky parts beside it."""

from typing import Any, Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from traces.models.owned import ID_LENGTH, Owned, OwnedQuerySet, Visibility, new_id, search_words
from traces.models.search_index import few_candidates
from traces.models.text import storable

MODEL_LABEL_LENGTH = 200
# As stored, about 8,000 tokens. Repeated text packs so well that its size would not tell, so steps count too.
LONG_TEXT_BYTES, LONG_STEPS = 2**18, 5000


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (Status.QUEUED, Status.RUNNING)


class Stage(models.TextChoices):
    QUEUED = "queued"
    DOWNLOADING = "downloading"
    LOADING = "loading"
    GENERATING = "generating"
    PROBING = "probing"


IN_GALLERY = Q(visibility=Visibility.PUBLIC, status=Status.DONE, is_hidden=False)


class TraceQuerySet(OwnedQuerySet["TraceRow"]):
    def in_gallery(self) -> Self:
        return self.filter(IN_GALLERY)

    def found_in_gallery(self, query: str) -> Self:
        """The same as `in_gallery().matching(query)`, but quick for a rare word too."""
        candidates = few_candidates(search_words(query))
        if candidates is None:
            return self.in_gallery().matching(query)
        # The double negative keeps SQLite off the gallery's indexes, so that it starts from the candidates.
        return self.filter(pk__in=candidates).exclude(~IN_GALLERY).matching(query)

    def unfinished(self) -> Self:
        return self.filter(status__in=UNFINISHED)


class TraceRow(Owned):
    # The catalog alias, or an imported file's name for its model.
    model_label = models.CharField("model", max_length=MODEL_LABEL_LENGTH, blank=True)

    status = models.CharField(max_length=9, choices=Status, default=Status.QUEUED)
    # Empty once the trace has ended.
    stage = models.CharField(max_length=11, choices=Stage, blank=True)
    # The share of the prompt that is read, or of the probes that are done, while either takes long.
    progress = models.FloatField(null=True, blank=True, editable=False)
    error_code = models.CharField(max_length=40, blank=True)
    error_message = models.TextField(blank=True)
    job = models.ForeignKey("Job", models.SET_NULL, null=True, blank=True, related_name="traces")
    cancel_requested = models.BooleanField(default=False)

    is_example = models.BooleanField(default=False)
    # For an example, the address of the view that its card opens.
    example_url = models.TextField(blank=True, db_default="", default="")
    is_imported = models.BooleanField(default=False)
    # An application made it through /v1/chat/completions. Its branches and reruns are not calls.
    is_call = models.BooleanField("a recorded call", db_default=False, default=False)
    is_ablated = models.BooleanField(default=False)
    is_edited = models.BooleanField(default=False)
    is_from_server = models.BooleanField("reported by a server", default=False)
    is_scored = models.BooleanField(default=False)
    step_count = models.PositiveIntegerField(default=0)
    total_logprob = models.FloatField(null=True, blank=True)
    perplexity = models.FloatField(null=True, blank=True)
    # Of all its parts, and of its tokens alone, as packed. `storage.write_parts` keeps them.
    stored_bytes = models.PositiveBigIntegerField(default=0, db_default=0, editable=False)
    text_bytes = models.PositiveBigIntegerField(default=0, db_default=0, editable=False)

    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="traces"
    )

    parent = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="children")
    parent_step = models.PositiveIntegerField(null=True, blank=True)
    # How it came from its parent, and for a branch the token that was put at `parent_step`.
    relation = models.CharField(max_length=10, blank=True)
    branch_token = models.TextField(blank=True)
    # Shared by the traces of one batch, and by all of one tree.
    batch = models.CharField(max_length=ID_LENGTH, blank=True)
    family = models.CharField(max_length=ID_LENGTH, default=new_id)

    objects = TraceQuerySet.as_manager()

    class Meta:
        verbose_name = "trace"
        indexes = [
            models.Index(fields=["visibility", "status", "created_at"], name="trace_by_age"),
            models.Index(fields=["visibility", "status", "model_label", "created_at"], name="trace_by_model"),
            models.Index(fields=["visibility", "status", "perplexity"], name="trace_by_perplexity"),
            models.Index(fields=["visibility", "status", "step_count", "created_at"], name="trace_by_length"),
            models.Index(fields=["status", "client"], name="trace_by_status"),
            models.Index(fields=["browser_hash", "created_at"], name="trace_by_browser"),
            models.Index(fields=["family"], name="trace_by_family"),
            models.Index(fields=["owner", "is_call", "created_at"], name="trace_by_caller"),
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.model_label = storable(self.model_label)[:MODEL_LABEL_LENGTH]
        self.branch_token = storable(self.branch_token)
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        return f"/t/{self.id}/"

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def is_long(self) -> bool:
        """An import, or a trace near the default limit on tokens."""
        return self.step_count >= LONG_STEPS or self.text_bytes >= LONG_TEXT_BYTES


class Part(models.Model):
    """One field of the trace type, its request, preview or outline, as gzipped JSON. See `traces.storage`."""

    trace = models.ForeignKey(TraceRow, models.CASCADE, related_name="parts", db_index=False)
    name = models.CharField(max_length=20)
    version = models.PositiveSmallIntegerField()
    blob = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trace", "name"], name="one_part_of_each_name")]

    def __str__(self) -> str:
        return f"{self.name} of {self.trace_id}"
