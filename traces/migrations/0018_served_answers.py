from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("traces", "0017_graded_studies")]

    operations = [
        migrations.AddField("Answer", "is_served", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("Answer", "paid_samples", models.BinaryField(null=True)),
    ]
