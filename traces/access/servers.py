"""Who may use a model, and how much of one that is behind a server."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from inference.catalog import CatalogEntry
from inference.errors import InvalidInput
from inference.requests import Request
from inference.servers.supported_params import prompt_bytes
from inference.studies.definition import Cells, Definition
from inference.studies.served import row_size
from traces.access import meters
from traces.access.downloads import require_may_download
from traces.access.viewers import Viewer, pseudonym
from traces.conf import site_catalog
from traces.errors import Forbidden
from traces.models import Charge

DAY_SECONDS = 86_400
# Only the server can count a prompt's tokens, and it does so after they are spent.
BYTES_PER_TOKEN = 4


def require_access(viewer: Viewer, entry: CatalogEntry) -> None:
    require_may_download(viewer, entry)
    if entry.server is None or entry.server.access == "anyone" or viewer.is_operator:
        return
    whom = "accounts" if entry.server.access == "accounts" else "this site's staff"
    if viewer.user_id is None:
        message = f"The model {entry.alias} is only for {whom}. Sign in, or send an API token."
        raise Forbidden(message, code="account_required")
    if entry.server.access == "staff" and not viewer.is_staff:
        raise Forbidden(f"The model {entry.alias} is only for {whom}.", code="staff_required")


def admit(viewer: Viewer, requests: Sequence[Request]) -> None:
    """Count the most that these can use against the site's daily cap. They all name one model."""
    entry = site_catalog().get(requests[0].params.model)
    require_access(viewer, entry)
    if entry.server is not None:
        spend({entry.alias: sum(map(_cost, requests))})


def study_costs(
    definition: Definition, cases: Sequence[Cells], done: Collection[tuple[int, int]] = ()
) -> Counter[str]:
    """The tokens for each model that has a daily cap, without the rows that are `done`."""
    costs = Counter[str]()
    for variant, one in enumerate(definition.variants):
        entry = site_catalog().entries.get(str(one.params.model))
        if not (entry and entry.server and entry.server.daily_tokens):
            continue
        for case, cells in enumerate(cases):
            # A case that cannot be filled in fails alone, and sends nothing.
            with suppress(InvalidInput):
                if (case, variant) not in done:
                    sent, asked = row_size(definition.fill(variant, cells, case), entry)
                    costs[entry.alias] += sent // BYTES_PER_TOKEN + asked
    return costs


def spend(tokens: Mapping[str, int]) -> list[Charge]:
    """Count these against the daily caps of their models, which are given by alias."""
    charges = []
    for alias, count in tokens.items():
        if (server := site_catalog().get(alias).server) and (limit := server.daily_tokens):
            meter = meters.Meter(
                f"server:{pseudonym(alias)}", limit, DAY_SECONDS, f"tokens of {alias}", "site"
            )
            with meters.counting():
                charges += meters.charge([meter], count)
    return charges


def _cost(request: Request) -> int:
    kept = request.reported.steps if request.reported else []
    put_in = sum(len(step.text.encode()) for step in kept if step.forced)
    return (prompt_bytes(request.params) + put_in) // BYTES_PER_TOKEN + request.params.max_new_tokens
