from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("traces", "0015_paragraphs_and_student_names")]

    operations = [
        migrations.AddField(
            "tracerow", "is_call", models.BooleanField("a recorded call", db_default=False, default=False)
        ),
        migrations.AddIndex(
            "tracerow", models.Index(fields=["owner", "is_call", "created_at"], name="trace_by_caller")
        ),
    ]
