"""Bring the kept answers and the examples of releases 1.0 and 1.1 into today's form."""

import gzip
import hashlib
from typing import Any

import msgspec
from django.db import migrations, models

BATCH = 200
EXAMPLES_OF_1_0 = ("odd word", "fact", "loop", "hot", "repeat", "bag", "bag ablated")


def rehash_questions(apps: Any, schema_editor: Any) -> None:
    """An answer's key is a hash of its question, in which an empty list of edits used to be left out."""
    answers = apps.get_model("traces", "Answer").objects.filter(trace__isnull=False)
    ids = list(answers.values_list("pk", flat=True))
    for start in range(0, len(ids), BATCH):
        batch = list(answers.filter(pk__in=ids[start : start + BATCH]).only("question", "second_trace"))
        for answer in batch:
            question = msgspec.json.decode(gzip.decompress(bytes(answer.question)))
            for value in question.values():
                if isinstance(value, dict) and "ids" in value:
                    value.setdefault("edits", [])
            answer.key = hashlib.sha256(msgspec.json.encode([question, answer.second_trace_id])).hexdigest()
        answers.bulk_update(batch, ["key"])


def mark_imported_answers(apps: Any, schema_editor: Any) -> None:
    """Release 1.0 marked none as computed, so all of its answers on an import count as imported."""
    answers = apps.get_model("traces", "Answer").objects
    answers.filter(trace__is_imported=True, is_computed=False).update(is_imported=True)


def record_each_example(apps: Any, schema_editor: Any) -> None:
    """Release 1.0 recorded all its examples as one task."""
    tasks = apps.get_model("traces", "OneTimeTask").objects
    if tasks.filter(name="examples queued").delete()[0]:
        for name in EXAMPLES_OF_1_0:
            tasks.get_or_create(name=f"example: {name}")


class Migration(migrations.Migration):
    dependencies = [("traces", "0009_imported_studies")]

    operations = [
        migrations.AddField("Answer", "is_imported", models.BooleanField(default=False)),
        migrations.RunPython(mark_imported_answers, migrations.RunPython.noop),
        # PostgreSQL cannot alter a table once this transaction has updated one of its rows twice.
        migrations.RemoveField("Answer", "is_computed"),
        migrations.RunPython(rehash_questions, migrations.RunPython.noop),
        migrations.RunPython(record_each_example, migrations.RunPython.noop),
    ]
