"""Signing in moves what a browser owns to the account. On a shared computer it may be someone else's."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from traces.models import Adoption
from traces.models.owned import Owned, owned_kinds


@transaction.atomic
def adopt(user_id: int, browser: str) -> list[Owned]:
    """Move the browser's traces, studies and so on to the account. Returns them, the newest first."""
    if not browser:
        return []
    moved: list[Owned] = []
    for kind in owned_kinds():
        rows = kind._default_manager.filter(browser_hash=browser, owner=None)
        found = list(rows.select_for_update().only("title", "created_at"))
        Adoption.objects.bulk_create(Adoption(row.pk, browser) for row in found)
        rows.filter(pk__in=_ids_from(browser)).update(owner=user_id, browser_hash="")
        moved += found
    return _newest_first(moved)


def adopted(user_id: int, browser: str) -> list[Owned]:
    """What the account took from this browser, and has neither kept nor given back."""
    listed = (rows.only("title", "visibility", "created_at") for rows in _unsettled(user_id, browser))
    return _newest_first([row for rows in listed for row in rows])


@transaction.atomic
def give_back(user_id: int, browser: str, ids: Sequence[str]) -> list[Owned]:
    """Return these to the browser, and say which they were."""
    given: list[Owned] = []
    for rows in _unsettled(user_id, browser):
        given += rows.filter(pk__in=ids).only("title")
        rows.filter(pk__in=ids).update(owner=None, browser_hash=browser)
    Adoption.objects.filter(pk__in=[row.pk for row in given]).delete()
    return given


def keep(user_id: int, browser: str) -> None:
    for rows in _unsettled(user_id, browser):
        Adoption.objects.filter(pk__in=rows.values("pk")).delete()


def name_of(things: Sequence[Owned]) -> str:
    """Such as "3 traces and 1 study"."""
    counts = [(kind._meta, sum(isinstance(thing, kind) for thing in things)) for kind in owned_kinds()]
    *rest, last = (
        f"{n} {meta.verbose_name if n == 1 else meta.verbose_name_plural}" for meta, n in counts if n
    )
    return f"{', '.join(rest)} and {last}" if rest else last


def _unsettled(user_id: int, browser: str) -> list[QuerySet[Owned]]:
    return [kind._default_manager.filter(owner=user_id, pk__in=_ids_from(browser)) for kind in owned_kinds()]


def _ids_from(browser: str) -> QuerySet[Adoption, Any]:
    return Adoption.objects.filter(browser_hash=browser).values("pk")


def _newest_first(things: list[Owned]) -> list[Owned]:
    return sorted(things, key=lambda thing: thing.created_at, reverse=True)
