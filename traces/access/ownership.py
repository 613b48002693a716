"""Ownership: giving something new its owner and manage key, and finding a viewer's own."""

from dataclasses import dataclass
from typing import TypedDict

from django.db.models import Q

from traces.access.viewers import Viewer
from traces.models.secret import digest, new_secret


class OwnerColumns(TypedDict):
    owner_id: int | None
    browser_hash: str
    manage_key_hash: str
    address_hash: str


@dataclass(frozen=True)
class Claim:
    """`columns` go into the new row. The key goes to the user, once."""

    manage_key: str
    columns: OwnerColumns


def claim(viewer: Viewer) -> Claim:
    key = new_secret()
    # An account's trace is not also the browser's, or it would stay open there after signing out.
    browser = viewer.browser if viewer.user_id is None else ""
    columns = OwnerColumns(
        owner_id=viewer.user_id,
        browser_hash=browser,
        manage_key_hash=digest(key),
        address_hash=viewer.address_hash,
    )
    return Claim(key, columns)


def owned_by(viewer: Viewer) -> Q:
    """`Viewer.owns`, as a filter."""
    owned = Q(manage_key_hash__in=viewer.manage_keys)
    if viewer.user_id is not None:
        owned |= Q(owner=viewer.user_id)
    if viewer.browser:
        owned |= Q(browser_hash=viewer.browser)
    return owned
