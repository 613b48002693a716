from typing import Any

import django.db.models.deletion
from django.db import migrations, models
from django.db.models.functions import Coalesce, Length


def measure_traces(apps: Any, schema_editor: Any) -> None:
    def size_of(**which: object) -> Coalesce:
        parts = apps.get_model("traces", "Part").objects.filter(trace=models.OuterRef("pk"), **which)
        sizes = parts.values("trace").annotate(size=models.Sum(Length("blob"))).values("size")
        return Coalesce(models.Subquery(sizes), 0)

    rows = apps.get_model("traces", "TraceRow").objects
    rows.update(stored_bytes=size_of(), text_bytes=size_of(name__in=["prompt_tokens", "steps"]))


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0010_answer_keys_and_examples"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredSummary",
            fields=[
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="traces.study",
                    ),
                ),
                ("rows_done", models.PositiveIntegerField()),
                ("headline", models.BinaryField()),
                ("summary", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="tracerow",
            name="stored_bytes",
            field=models.PositiveBigIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AddField(
            model_name="tracerow",
            name="text_bytes",
            field=models.PositiveBigIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.RunPython(measure_traces, migrations.RunPython.noop),
    ]
