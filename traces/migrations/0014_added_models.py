import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0013_trace_progress"),
    ]

    operations = [
        migrations.CreateModel(
            name="AddedModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("alias", models.CharField(max_length=64, unique=True)),
                ("entry", models.JSONField()),
                ("size_bytes", models.BigIntegerField(null=True)),
                ("download_bytes", models.BigIntegerField(null=True)),
                ("added_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="OperatorLink",
            fields=[
                ("secret_hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="worker",
            name="downloaded_bytes",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="worker",
            name="switched_off",
            field=models.JSONField(default=dict),
        ),
    ]
