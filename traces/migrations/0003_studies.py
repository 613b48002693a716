import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import traces.models.owned


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0002_release_1_1"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            "Adoption", "trace", models.CharField(max_length=22, primary_key=True, serialize=False)
        ),
        migrations.RenameField("Adoption", "trace", "owned_id"),
        migrations.CreateModel(
            name="StudyCase",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("index", models.PositiveIntegerField()),
                ("cells", models.BinaryField()),
                ("search_text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="StudyResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("case", models.PositiveIntegerField()),
                ("variant", models.PositiveSmallIntegerField()),
                ("is_failed", models.BooleanField()),
                ("expected", models.TextField(null=True)),
                ("predicted", models.TextField(null=True)),
                ("correct", models.BooleanField(null=True)),
                ("margin", models.FloatField(null=True)),
                ("coverage", models.FloatField(null=True)),
                ("top_token", models.TextField(null=True)),
                ("perplexity", models.FloatField(null=True)),
                ("row", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="StudyTrace",
            fields=[
                (
                    "trace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="study_row",
                        serialize=False,
                        to="traces.tracerow",
                    ),
                ),
                ("case", models.PositiveIntegerField()),
                ("variant", models.PositiveSmallIntegerField()),
                ("label", models.TextField(blank=True)),
            ],
        ),
        migrations.AlterField(
            model_name="job",
            name="priority",
            field=models.PositiveSmallIntegerField(
                choices=[(0, "Waited For"), (1, "Trace"), (2, "Example"), (3, "Study")]
            ),
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=traces.models.owned.new_id,
                        editable=False,
                        max_length=22,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("title", models.CharField(blank=True, max_length=200)),
                (
                    "visibility",
                    models.CharField(
                        choices=[("public", "Public"), ("unlisted", "Unlisted"), ("private", "Private")],
                        default="unlisted",
                        max_length=8,
                    ),
                ),
                ("is_hidden", models.BooleanField(default=False, verbose_name="hidden by the operator")),
                ("browser_hash", models.CharField(blank=True, max_length=64)),
                ("manage_key_hash", models.CharField(blank=True, max_length=64)),
                ("client", models.CharField(blank=True, max_length=100)),
                ("search_title", models.TextField(blank=True, editable=False)),
                ("search_text", models.TextField(blank=True, editable=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=9,
                    ),
                ),
                ("error_code", models.CharField(blank=True, max_length=40)),
                ("error_message", models.TextField(blank=True)),
                ("definition", models.BinaryField()),
                ("version", models.PositiveSmallIntegerField()),
                ("model_labels", models.JSONField(default=list, verbose_name="models")),
                ("case_count", models.PositiveIntegerField()),
                ("variant_count", models.PositiveSmallIntegerField()),
                ("rows_done", models.PositiveIntegerField(default=0)),
                ("stored_bytes", models.PositiveBigIntegerField(default=0)),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "studies",
            },
        ),
        migrations.AddField(
            model_name="answer",
            name="study",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="answers",
                to="traces.study",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="study",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="jobs", to="traces.study"
            ),
        ),
        migrations.AddConstraint(
            model_name="answer",
            constraint=models.UniqueConstraint(fields=("study", "key"), name="one_mean_of_each_kind"),
        ),
        migrations.AddField(
            model_name="studycase",
            name="study",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="cases",
                to="traces.study",
            ),
        ),
        migrations.AddField(
            model_name="studyresult",
            name="study",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="results",
                to="traces.study",
            ),
        ),
        migrations.AddField(
            model_name="studytrace",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="opened", to="traces.study"
            ),
        ),
        migrations.AddIndex(
            model_name="study",
            index=models.Index(fields=["visibility", "status", "created_at"], name="study_by_age"),
        ),
        migrations.AddIndex(
            model_name="study",
            index=models.Index(fields=["status", "client"], name="study_by_status"),
        ),
        migrations.AddIndex(
            model_name="study",
            index=models.Index(fields=["browser_hash", "created_at"], name="study_by_browser"),
        ),
        migrations.AddConstraint(
            model_name="studycase",
            constraint=models.UniqueConstraint(fields=("study", "index"), name="one_case_at_each_index"),
        ),
        migrations.AddConstraint(
            model_name="studyresult",
            constraint=models.UniqueConstraint(fields=("study", "case", "variant"), name="each_row_once"),
        ),
    ]
