"""Whose cached prompts a job may use. A quick answer gives a prompt away, so an address alone has none."""

from collections.abc import Collection, Sequence

from inference.requests import CacheScope
from traces.access.viewers import Viewer
from traces.models import TraceRow


def scopes_of_traces(trace_ids: Collection[str]) -> dict[str, CacheScope]:
    """By trace id. A trace also reads its parent's text, which its maker was allowed to see."""
    rows = TraceRow.objects.filter(pk__in=trace_ids)
    scopes = {}
    for pk, owner, browser, batch, parent in rows.values_list(
        "pk", "owner", "browser_hash", "batch", "parent"
    ):
        # The traces of a batch came in one request, whoever sent it.
        own = _person(owner, browser) | _names("batch", batch) | _names("trace", pk)
        scopes[pk] = CacheScope(reads=own | _names("trace", parent), writes=own)
    return scopes


def scope_of_question(viewer: Viewer, rows: Sequence[TraceRow]) -> CacheScope:
    """What is read for a question about two traces is kept for neither, as either's text may be private."""
    person = _person(viewer.user_id, viewer.browser)
    both = person | _names("trace", *(row.pk for row in rows))
    return CacheScope(reads=both, writes=both if len(rows) == 1 else person)


def _person(user_id: int | None, browser: str) -> frozenset[str]:
    """An account's texts are not also the browser's, or they would stay there after signing out."""
    return _names("browser", browser) if user_id is None else _names("account", user_id)


def _names(kind: str, *ids: object) -> frozenset[str]:
    return frozenset(f"{kind} {one}" for one in ids if one)
