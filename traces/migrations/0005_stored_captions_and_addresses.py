from typing import Any

from django.db import migrations, models

from traces.render.captions import CaptionRenderer

ITEM_BYTES = 300


def render_captions(apps: Any, schema_editor: Any) -> None:
    """A caption that is past today's limits is kept, and shown as it was typed."""
    items, renderer = apps.get_model("traces", "CollectionItem").objects, CaptionRenderer()
    for collection_id in list(items.order_by().values_list("collection", flat=True).distinct()):
        changed = list(items.filter(collection=collection_id))
        for item in changed:
            item.caption_html = renderer.html_or_plain(item.caption)
            item.stored_bytes = ITEM_BYTES + len(f"{item.caption}{item.caption_html}{item.view}".encode())
        items.bulk_update(changed, ["caption_html", "stored_bytes"], batch_size=100)


class Migration(migrations.Migration):
    dependencies = [
        ("traces", "0004_collections"),
    ]

    operations = [
        migrations.AddField(
            model_name="collection",
            name="address_hash",
            field=models.CharField(blank=True, db_default="", db_index=True, default="", max_length=32),
        ),
        migrations.AddField(
            model_name="collectionitem",
            name="caption_html",
            field=models.TextField(blank=True, db_default="", default="", editable=False),
        ),
        migrations.AddField(
            model_name="collectionitem",
            name="stored_bytes",
            field=models.PositiveIntegerField(db_default=300, default=300, editable=False),
        ),
        migrations.AddField(
            model_name="study",
            name="address_hash",
            field=models.CharField(blank=True, db_default="", db_index=True, default="", max_length=32),
        ),
        migrations.AddField(
            model_name="tracerow",
            name="address_hash",
            field=models.CharField(blank=True, db_default="", db_index=True, default="", max_length=32),
        ),
        migrations.RunPython(render_captions, migrations.RunPython.noop),
    ]
