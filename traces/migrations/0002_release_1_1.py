from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("traces", "0001_initial")]

    operations = [
        migrations.RenameModel("Milestone", "OneTimeTask"),
        migrations.RenameField("OneTimeTask", "reached_at", "done_at"),
    ]
