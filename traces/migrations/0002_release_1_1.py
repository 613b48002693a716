import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("traces", "0001_initial"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    operations = [
        migrations.RenameModel("Milestone", "OneTimeTask"),
        migrations.RenameField("OneTimeTask", "reached_at", "done_at"),
        migrations.CreateModel(
            name="Adoption",
            fields=[
                (
                    "trace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="adoption",
                        serialize=False,
                        to="traces.tracerow",
                    ),
                ),
                ("browser_hash", models.CharField(db_index=True, max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("page_view", models.CharField(blank=True, max_length=64)),
                ("received_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("answer", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="KnownBrowser",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("browser_hash", models.CharField(max_length=64)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("user", "browser_hash"), name="one_known_browser")
                ],
            },
        ),
        migrations.AddField("Worker", "downloading", models.JSONField(default=list)),
        migrations.AddField("Answer", "progress", models.FloatField(default=0)),
        migrations.AddField("TraceRow", "is_edited", models.BooleanField(default=False)),
        migrations.AddField(
            "TraceRow", "is_from_server", models.BooleanField("reported by a server", default=False)
        ),
        migrations.AddField("Answer", "is_computed", models.BooleanField(default=False)),
    ]
