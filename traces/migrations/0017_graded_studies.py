"""Give each stored row the predicted label's share among the labels, and have the summaries made anew."""

import json
import math
from typing import Any

from django.db import migrations, models

BATCH = 200


def share_of_best(row: dict[str, Any]) -> float | None:
    logprobs = row.get("logprobs") or {}
    in_row = [logprobs.get(name) for name in row.get("spellings") or logprobs]
    known = [logprob for logprob in in_row if logprob is not None]
    if not known or len(known) < len(in_row):
        return None
    best = max(known)
    return float(f"{1 / sum(math.exp(logprob - best) for logprob in known):.7g}")


def add_shares(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    results = apps.get_model("traces", "StudyResult").objects.using(alias)
    left, last = results.filter(predicted__isnull=False).only("row").order_by("pk"), 0
    while batch := list(left.filter(pk__gt=last)[:BATCH]):
        for result in batch:
            result.probability = share_of_best(json.loads(bytes(result.row)))
        results.bulk_update(batch, ["probability"])
        last = batch[-1].pk
    apps.get_model("traces", "StoredSummary").objects.using(alias).all().delete()


class Migration(migrations.Migration):
    dependencies = [("traces", "0016_calls")]

    operations = [
        migrations.AddField("studyresult", "probability", models.FloatField(null=True)),
        migrations.AddField("studyresult", "has_answer", models.BooleanField(null=True)),
        migrations.AddField("studyresult", "is_cut_off", models.BooleanField(null=True)),
        migrations.RunPython(add_shares, migrations.RunPython.noop),
    ]
