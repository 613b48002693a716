"""Equal tables of cases are stored once, and their search index, which held every column, is dropped."""

import hashlib
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def share_cases(apps: Any, schema_editor: Any) -> None:
    Study, StudyCase, CaseTable = (apps.get_model("traces", n) for n in ("Study", "StudyCase", "CaseTable"))
    for study_id in list(Study.objects.values_list("pk", flat=True)):
        cases, digest = StudyCase.objects.filter(study=study_id), hashlib.sha256()
        for cells in cases.order_by("index").values_list("cells", flat=True):
            digest.update(cells)
        table, is_new = CaseTable.objects.get_or_create(pk=digest.hexdigest())
        Study.objects.filter(pk=study_id).update(case_table=table)
        if is_new:
            cases.update(table=table)
        else:
            cases.delete()
    # PostgreSQL alters no table that has checks waiting for the commit.
    schema_editor.connection.check_constraints()


def reference(related_name: str, on_delete: Any, **options: Any) -> "models.ForeignKey[Any, Any]":
    return models.ForeignKey("traces.casetable", on_delete, related_name=related_name, **options)


class Migration(migrations.Migration):
    dependencies = [("traces", "0005_stored_captions_and_addresses")]

    operations = [
        migrations.CreateModel(
            "CaseTable", [("digest", models.CharField(max_length=64, primary_key=True, serialize=False))]
        ),
        migrations.RemoveField("studycase", "search_text"),
        migrations.AddField(
            "study", "case_table", reference("studies", django.db.models.deletion.PROTECT, null=True)
        ),
        migrations.AddField(
            "studycase",
            "table",
            reference("cases", django.db.models.deletion.CASCADE, db_index=False, null=True),
        ),
        migrations.RunPython(share_cases, migrations.RunPython.noop),
        migrations.RemoveConstraint("studycase", "one_case_at_each_index"),
        migrations.RemoveField("studycase", "study"),
        migrations.AlterField("study", "case_table", reference("studies", django.db.models.deletion.PROTECT)),
        migrations.AlterField(
            "studycase", "table", reference("cases", django.db.models.deletion.CASCADE, db_index=False)
        ),
        migrations.AddConstraint(
            "studycase", models.UniqueConstraint(fields=("table", "index"), name="one_case_at_each_index")
        ),
        migrations.AddField("study", "retrying_since", models.DateTimeField(blank=True, null=True)),
        migrations.AddField("study", "retry_reason", models.TextField(blank=True, db_default="", default="")),
    ]
