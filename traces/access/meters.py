"""Sliding-window counters that are exact across web processes: they count in the database, under a lock."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection, transaction
from django.db.models import Sum
from django.utils import timezone

from traces.errors import LimitReached
from traces.models import Charge

ADVISORY_LOCK = int.from_bytes(b"heatmap")
PERIOD_NAMES = {1: "a second", 60: "a minute", 3600: "an hour", 86400: "a day"}


@dataclass(frozen=True)
class Meter:
    """At most `limit` in any `seconds`. `counts` and `per` word the refusal: "requests", "client".

    With `then_per_minute`, a full meter slows down to that rate instead of refusing until it has room.
    """

    key: str
    limit: int
    seconds: int
    counts: str
    per: str
    then_per_minute: int = 0


@contextmanager
def counting() -> Iterator[None]:
    """A transaction in which nobody else counts. The lock lasts until the outermost one ends."""
    # SQLite needs no more than this: its transactions are IMMEDIATE, so they take turns already.
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [ADVISORY_LOCK])
        yield


def check(meters: Sequence[Meter], cost: int = 1) -> None:
    """Raise `LimitReached` if the cost does not fit on every meter. Exact only inside `counting`."""
    now = timezone.now()
    live = Charge.objects.filter(meter__in=[meter.key for meter in meters], expires_at__gt=now)
    used = dict(live.values_list("meter").annotate(Sum("cost")))
    full = [meter for meter in meters if used.get(meter.key, 0) + cost > meter.limit]
    if refusals := [refusal for m in full if (refusal := _refusal(m, used.get(m.key, 0), cost, now))]:
        raise max(refusals, key=lambda refusal: refusal.retry_after)


def charge(meters: Sequence[Meter], cost: int = 1) -> list[Charge]:
    """Count the cost on every meter, or on none. Call it inside `counting`."""
    if not meters:
        return []
    check(meters, cost)
    now = timezone.now()
    Charge.objects.filter(expires_at__lte=now).delete()
    return Charge.objects.bulk_create(
        Charge(meter=meter.key, cost=cost, expires_at=now + timedelta(seconds=meter.seconds))
        for meter in meters
    )


def refund(charges: Sequence[Charge]) -> None:
    Charge.objects.filter(pk__in=[each.pk for each in charges]).delete()


def settle(charges: Sequence[Charge], cost: int) -> None:
    """Replace an estimate with the real cost."""
    if cost:
        Charge.objects.filter(pk__in=[each.pk for each in charges]).update(cost=cost)
    else:
        refund(charges)


def clear(prefix: str) -> None:
    """Empty every meter whose key starts so."""
    Charge.objects.filter(meter__startswith=prefix).delete()


def _refusal(meter: Meter, used: int, cost: int, now: datetime) -> LimitReached | None:
    rule = f"The limit is {meter.limit} {meter.counts} {PERIOD_NAMES[meter.seconds]} for each {meter.per}"
    if cost > meter.limit:
        return LimitReached(
            f"{rule}, and this counts as {cost}. Send fewer at once.", retry_after=meter.seconds
        )
    free_at = _free_at(meter, used + cost - meter.limit, now)
    if meter.then_per_minute:
        free_at = min(free_at, _next_slow_turn(meter, now))
        if free_at <= now:
            return None
        rule += f", and then {meter.then_per_minute} a minute"
    else:
        rule += f"; this would make {used + cost}"
    wait = math.ceil((free_at - now).total_seconds())
    return LimitReached(f"{rule}. Try again in {_spell_wait(wait, meter)}.", retry_after=wait)


def _spell_wait(seconds: int, meter: Meter) -> str:
    if meter.seconds <= 60:
        return f"{seconds} s"
    return "a minute" if seconds <= 60 else f"{math.ceil(seconds / 60)} minutes"


def _next_slow_turn(meter: Meter, now: datetime) -> datetime:
    """A minute after the charge that is `then_per_minute` from the latest."""
    latest = Charge.objects.filter(meter=meter.key).order_by("-expires_at")
    charge = latest[meter.then_per_minute - 1 :].first()
    return charge.expires_at + timedelta(seconds=60 - meter.seconds) if charge else now


def _free_at(meter: Meter, excess: int, now: datetime) -> datetime:
    oldest = Charge.objects.filter(meter=meter.key, expires_at__gt=now).order_by("expires_at")[:excess]
    for each in oldest:
        excess -= each.cost
        if excess <= 0:
            return each.expires_at
    return now
