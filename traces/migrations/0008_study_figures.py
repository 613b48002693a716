"""Copy from each stored row what a pooled perplexity and an accuracy per byte need.

Release 1.1 scored an empty option as a lone space. A row holds every label's log-probability, so such a
row's verdict is worked out again without that option.
"""

import gzip
import json
import math
from typing import Any

from django.db import migrations, models

BATCH = 200
COPIED = ("predicted", "correct", "margin", "coverage")


def options_of(study: Any) -> set[str]:
    """The labels whose every spelling holds a column."""
    labels = json.loads(gzip.decompress(bytes(study.definition)))["labels"]
    return {name for name, spellings in labels.items() if all("{{" in text for text in spellings)}


def drop_empty_options(row: dict[str, Any], options: set[str]) -> bool:
    """Returns whether it changed the row. One with a number unknown, or no answer left, stays as it is."""
    logprobs, expected = row.get("logprobs") or {}, row.get("expected")
    empty = {
        name for name, text in (row.get("spellings") or {}).items() if name in options and not text.strip()
    }
    kept = {name: logprob for name, logprob in logprobs.items() if name not in empty}
    if not empty or not kept or expected in empty or None in kept.values():
        return False
    others = [logprob for name, logprob in kept.items() if name != expected]
    row["logprobs"] = {name: kept.get(name) for name in logprobs}
    row["spellings"] = {name: row["spellings"][name] for name in kept}
    row["predicted"] = max(kept, key=kept.__getitem__)
    row["correct"] = None if expected is None else row["predicted"] == expected
    row["margin"] = float(f"{kept[expected] - max(others):.7g}") if expected in kept and others else None
    row["coverage"] = float(f"{min(1, sum(map(math.exp, kept.values()))):.7g}")
    return True


def correct_per_byte(row: dict[str, Any]) -> bool | None:
    logprobs, spellings = row.get("logprobs") or {}, row.get("spellings") or {}
    if row.get("correct") is None or not spellings or any(logprobs.get(name) is None for name in spellings):
        return None

    def per_byte(name: str) -> float:
        return float(logprobs[name]) / max(1, len(spellings[name].removeprefix(" ").encode()))

    return bool(max(spellings, key=per_byte) == row["expected"])


def update_rows(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    studies, results = (
        apps.get_model("traces", name).objects.using(alias) for name in ("Study", "StudyResult")
    )
    for study_id in list(studies.values_list("pk", flat=True)):
        options = options_of(studies.get(pk=study_id))
        keys = list(results.filter(study=study_id).values_list("pk", flat=True))
        for start in range(0, len(keys), BATCH):
            batch = list(results.filter(pk__in=keys[start : start + BATCH]))
            for result in batch:
                row = json.loads(bytes(result.row))
                if drop_empty_options(row, options):
                    changes = {name: row[name] for name in COPIED}
                    results.filter(pk=result.pk).update(row=json.dumps(row).encode(), **changes)
                tokens = row.get("tokens")
                result.scored_tokens = (
                    None if tokens is None else sum(t["logprob"] is not None for t in tokens)
                )
                result.correct_per_byte = correct_per_byte(row)
            results.bulk_update(batch, ["scored_tokens", "correct_per_byte"])


class Migration(migrations.Migration):
    dependencies = [("traces", "0007_contribution_keys")]

    operations = [
        migrations.AddField("studyresult", "scored_tokens", models.PositiveIntegerField(null=True)),
        migrations.AddField("studyresult", "correct_per_byte", models.BooleanField(null=True)),
        migrations.RunPython(update_rows, migrations.RunPython.noop),
    ]
