from django.db import models
from django.utils import timezone


class Answer(models.Model):
    """An on-demand probe's result. It has neither `blob` nor an error until its job has ended.

    One about a trace or a study is kept until it is evicted or they are deleted. One about neither only
    carries a result to a waiting request, which deletes it; `expires_at` sees to that if the request dies.
    An unfinished sweep expires too, unless it is asked for again.
    """

    created_at = models.DateTimeField(default=timezone.now)
    trace = models.ForeignKey("TraceRow", models.CASCADE, null=True, related_name="answers", db_index=False)
    second_trace = models.ForeignKey("TraceRow", models.CASCADE, null=True, related_name="+")
    study = models.ForeignKey("Study", models.CASCADE, null=True, related_name="answers", db_index=False)
    # The question, packed, and its digest. Both are empty for an answer about no trace.
    question = models.BinaryField(default=b"")
    key = models.CharField(max_length=64, blank=True)
    expires_at = models.DateTimeField(null=True, db_index=True)
    stage = models.CharField(max_length=11, blank=True)
    # How much of a sweep is done, from 0 to 1.
    progress = models.FloatField(default=0)
    error_code = models.CharField(max_length=40, blank=True)
    error_message = models.TextField(blank=True)
    version = models.PositiveSmallIntegerField(default=0)
    # It came in an archive, so it may not be possible to compute it here, and it is never evicted.
    is_imported = models.BooleanField(default=False)
    # A model's server gave it, perhaps for money, so it is never evicted either.
    is_served = models.BooleanField(db_default=False, default=False)
    # What that server has given so far. It outlasts a job that is stopped or fails, for the next one.
    paid_samples = models.BinaryField(null=True)
    blob = models.BinaryField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["trace", "key"], name="one_answer_to_each_question"),
            models.UniqueConstraint(fields=["study", "key"], name="one_mean_of_each_kind"),
        ]

    def __str__(self) -> str:
        return f"answer {self.pk}"
