"""What traces, studies and collections share: a link, a title, an owner and a visibility."""

import re
import secrets
import string
from typing import Any, Self, TypeVar

from django.conf import settings
from django.db import models, transaction
from django.db.models import Q
from django.utils import timezone

from traces.models.text import searchable, storable

ID_LENGTH = 22
TITLE_LENGTH = 200
DESCRIPTION_LENGTH = 2000
MAX_SEARCH_WORDS = 12
# The `client` of the gallery's examples, which the queue counts them against and an index finds them by.
EXAMPLES_CLIENT = "examples"


def new_id() -> str:
    """About 130 random bits. Letters and digits only, so that no chat program cuts a link short."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(ID_LENGTH))


def search_words(query: str) -> list[str]:
    """Without the punctuation around them, which the text need not have, unless that is all there is."""
    text = searchable(query[:200])
    words = [word.strip("'‘’.:;!?()[]…") for word in re.split('[\\s,"“”„«»「」、。，]', text)]
    return ([word for word in words if word] or text.split())[:MAX_SEARCH_WORDS]


class Visibility(models.TextChoices):
    PUBLIC = "public"
    UNLISTED = "unlisted"
    PRIVATE = "private"


class Owned(models.Model):
    """A subclass has a row in `traces.access.kinds.KINDS`. Its `verbose_name` is what messages call it."""

    id = models.CharField(primary_key=True, max_length=ID_LENGTH, default=new_id, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    title = models.CharField(max_length=TITLE_LENGTH, blank=True)
    description = models.TextField(blank=True, db_default="", default="")
    visibility = models.CharField(max_length=8, choices=Visibility, default=Visibility.UNLISTED)
    is_hidden = models.BooleanField("hidden by the operator", default=False)

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True)
    browser_hash = models.CharField(max_length=64, blank=True)
    manage_key_hash = models.CharField(max_length=64, blank=True)
    # Whom the limits count it against.
    client = models.CharField(max_length=100, blank=True)
    # A keyed hash of the network address that made it, for that address's quota.
    address_hash = models.CharField(max_length=32, blank=True, db_default="", default="", db_index=True)

    # Of the title and the description.
    search_title = models.TextField(blank=True, editable=False)
    search_text = models.TextField(blank=True, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.title or self.id

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.clean_texts()
        if {"title", "description"}.intersection(kwargs.get("update_fields") or ()):
            kwargs["update_fields"] = [*kwargs["update_fields"], "search_title"]
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        raise NotImplementedError

    def clean_texts(self) -> None:
        self.title = storable(self.title)[:TITLE_LENGTH]
        self.description = storable(self.description)[:DESCRIPTION_LENGTH]
        self.search_title = searchable(f"{self.title} {self.description}")

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with transaction.atomic():
            lock_for_deletion(type(self)._default_manager.filter(pk=self.pk))
            return super().delete(*args, **kwargs)


AnyOwned = TypeVar("AnyOwned", bound=Owned)


class OwnedQuerySet(models.QuerySet[AnyOwned]):
    def in_gallery(self) -> Self:
        return self.filter(visibility=Visibility.PUBLIC, is_hidden=False)

    def found_in_gallery(self, query: str) -> Self:
        return self.in_gallery().matching(query)

    def matching(self, query: str) -> Self:
        """Those whose title, description or text holds each word of the query, in any letter case."""
        words = search_words(query)
        return self.filter(*(Q(search_title__contains=w) | Q(search_text__contains=w) for w in words))

    def delete(self) -> tuple[int, dict[str, int]]:
        with transaction.atomic():
            lock_for_deletion(self.model._default_manager.filter(pk__in=self.values("pk")))
            return super().delete()

    # As Django's own, it is not copied to the manager, where it would delete every row.
    delete.queryset_only = True  # type: ignore[attr-defined]
    delete.alters_data = True  # type: ignore[attr-defined]


def lock_for_deletion(rows: models.QuerySet[Any]) -> None:
    """Otherwise a row that is added meanwhile could refer to one of these, and undo their deletion."""
    list(rows.select_for_update().order_by("pk").values_list("pk"))
