"""Gives each waiting job its kind, and a payload in that kind's form, as gzipped JSON."""

import gzip
import json
from typing import Any

from django.db import migrations, models

# The field of an answer's old payload that held its work, and the kind that it stands for.
ANSWER_KINDS = {"question": "question", "request": "synchronous_trace", "mean": "mean"}


def name_kinds(apps: Any, schema_editor: Any) -> None:
    for job in apps.get_model("traces", "Job").objects.iterator(chunk_size=100):
        job.kind, payload = _converted(job)
        job.payload = None if payload is None else gzip.compress(json.dumps(payload).encode(), mtime=0)
        job.save(update_fields=["kind", "payload"])


def _converted(job: Any) -> tuple[str, object]:
    if job.payload is None:
        return "trace", None
    if job.study_id is not None:
        old = json.loads(bytes(job.payload))
        cases = old.get("listed") or list(range(old.get("start", 0), old.get("end", 0)))
        return "study", {"variant": old["variant"], "cases": cases}
    old = json.loads(gzip.decompress(job.payload))
    (name,) = (name for name in ANSWER_KINDS if old.get(name) is not None)
    progress = {key: value for key, value in old.items() if key not in ANSWER_KINDS}
    return ANSWER_KINDS[name], {"work": old[name], **progress}


class Migration(migrations.Migration):
    dependencies = [("traces", "0011_stored_sizes_and_summaries")]

    operations = [
        migrations.AddField(
            "job", "kind", models.CharField(default="", max_length=30), preserve_default=False
        ),
        migrations.RunPython(name_kinds, migrations.RunPython.noop),
    ]
