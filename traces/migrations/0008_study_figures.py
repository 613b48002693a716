"""Copy from each stored row what a pooled perplexity and an accuracy per byte need."""

import json

from django.db import migrations, models

BATCH = 200


def correct_per_byte(row):
    logprobs, spellings = row.get("logprobs") or {}, row.get("spellings") or {}
    if row.get("correct") is None or not spellings or any(logprobs.get(name) is None for name in spellings):
        return None

    def per_byte(name):
        return logprobs[name] / max(1, len(spellings[name].removeprefix(" ").encode()))

    return max(spellings, key=per_byte) == row["expected"]


def copy_from_rows(apps, schema_editor):
    results = apps.get_model("traces", "StudyResult").objects.using(schema_editor.connection.alias)
    last = 0
    while batch := list(results.filter(pk__gt=last).order_by("pk").only("row")[:BATCH]):
        for result in batch:
            row = json.loads(bytes(result.row))
            tokens = row.get("tokens")
            result.scored_tokens = None if tokens is None else sum(t["logprob"] is not None for t in tokens)
            result.correct_per_byte = correct_per_byte(row)
        results.bulk_update(batch, ["scored_tokens", "correct_per_byte"])
        last = batch[-1].pk


class Migration(migrations.Migration):
    dependencies = [("traces", "0007_contribution_keys")]

    operations = [
        migrations.AddField("studyresult", "scored_tokens", models.PositiveIntegerField(null=True)),
        migrations.AddField("studyresult", "correct_per_byte", models.BooleanField(null=True)),
        migrations.RunPython(copy_from_rows, migrations.RunPython.noop),
    ]
