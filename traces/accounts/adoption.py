"""Moving what a browser owns into an account. The user chooses: on a shared computer it may not be theirs.

Up to release 1.1.0, signing in moved everything unasked. What it took can still be kept or given back.
"""

from collections.abc import Iterable, Sequence

from django.db import transaction
from django.db.models import QuerySet

from traces.access.kinds import KINDS
from traces.models import Adoption, Owned


def adoptable(browser: str) -> list[Owned]:
    """The traces, studies and collections that this browser owns, the newest first."""
    return _listed(_of_browser(browser))


@transaction.atomic
def adopt(user_id: int, browser: str, ids: Sequence[str] | None = None) -> list[Owned]:
    """Move these, or all that the browser owns, to the account. Returns those that moved."""
    moved: list[Owned] = []
    for rows in _of_browser(browser):
        chosen = rows if ids is None else rows.filter(pk__in=ids)
        moved += chosen.select_for_update().only("title")
        chosen.update(owner=user_id, browser_hash="")
    return moved


def taken_unasked(user_id: int, browser: str) -> list[Owned]:
    """What the account took from this browser, and has neither kept nor given back."""
    return _listed(_unsettled(user_id, browser))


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


def _of_browser(browser: str) -> list[QuerySet[Owned]]:
    return [kind.rows.filter(browser_hash=browser, owner=None) for kind in KINDS] if browser else []


def _unsettled(user_id: int, browser: str) -> list[QuerySet[Owned]]:
    taken = Adoption.objects.filter(browser_hash=browser).values("pk")
    return [kind.rows.filter(owner=user_id, pk__in=taken) for kind in KINDS]


def _listed(kinds: Iterable[QuerySet[Owned]]) -> list[Owned]:
    things = [row for rows in kinds for row in rows.only("title", "visibility", "created_at")]
    return sorted(things, key=lambda thing: thing.created_at, reverse=True)
