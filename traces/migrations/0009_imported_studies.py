from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("traces", "0008_study_figures")]

    operations = [
        migrations.AddField("Study", "is_imported", models.BooleanField(db_default=False, default=False)),
    ]
