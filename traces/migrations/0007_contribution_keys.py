from typing import Any

from django.db import migrations, models


def note_open_links(apps: Any, _: Any) -> None:
    """Which link a contribution came through was not kept, so the one that is open now is taken for it."""
    collection, item = (apps.get_model("traces", name) for name in ("Collection", "CollectionItem"))
    key = collection.objects.filter(pk=models.OuterRef("collection")).values("contribution_key")
    item.objects.filter(is_contribution=True).update(contribution_key=models.Subquery(key))


class Migration(migrations.Migration):
    dependencies = [("traces", "0006_shared_cases")]

    operations = [
        migrations.AddField(
            "CollectionItem",
            "contribution_key",
            models.CharField(blank=True, db_default="", default="", max_length=22),
        ),
        migrations.RunPython(note_open_links, migrations.RunPython.noop),
    ]
