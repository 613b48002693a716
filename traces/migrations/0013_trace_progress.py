from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("traces", "0012_job_kinds")]

    operations = [
        migrations.AddField("tracerow", "progress", models.FloatField(blank=True, editable=False, null=True))
    ]
