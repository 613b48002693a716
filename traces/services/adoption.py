"""Signing in moves a browser's traces to the account. On a shared computer they may be someone else's."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet

from traces.models import Adoption, TraceRow


@transaction.atomic
def adopt(user_id: int, browser: str) -> list[str]:
    """Move the browser's traces to the account. Returns their titles, the newest first."""
    if not browser:
        return []
    rows = TraceRow.objects.filter(browser_hash=browser, owner=None)
    titles = dict(rows.select_for_update().order_by("-created_at").values_list("pk", "title"))
    Adoption.objects.bulk_create(Adoption(trace_id=pk, browser_hash=browser) for pk in titles)
    rows.filter(adoption__browser_hash=browser).update(owner=user_id, browser_hash="")
    return list(titles.values())


def adopted(user_id: int, browser: str) -> QuerySet[TraceRow]:
    """What the account took from this browser, and has neither kept nor given back."""
    return TraceRow.objects.filter(owner=user_id, adoption__browser_hash=browser).order_by("-created_at")


@transaction.atomic
def give_back(user_id: int, browser: str, trace_ids: Sequence[str]) -> int:
    """Return these traces to the browser, and say how many there were."""
    count = adopted(user_id, browser).filter(pk__in=trace_ids).update(owner=None, browser_hash=browser)
    Adoption.objects.filter(browser_hash=browser, trace__owner=None).delete()
    return count


def keep(user_id: int, browser: str) -> None:
    Adoption.objects.filter(browser_hash=browser, trace__owner=user_id).delete()
