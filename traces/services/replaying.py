"""Replay check: whether this site still has the exact model revision that made a trace."""

import re

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.format.trace import Info
from inference.hub.files import ModelFiles
from inference.servers.deriving import cannot_continue
from inference.servers.fitting import protocol_of
from traces.conf import site_catalog
from traces.services.errors import Conflict

ADVICE = "You can still score its text with a model that is here."


def cannot_rerun(info: Info) -> str | None:
    """Why the trace cannot be branched, rerun or probed further, or None if it can."""
    alias, revision = info.model.alias, info.model.revision
    if alias is None or info.params is None:
        return f"This trace was imported, so this site cannot run it again. {ADVICE}"
    entry = site_catalog().entries.get(alias)
    if entry is None:
        return f"This trace was made with {alias}, which this site does not offer now. {ADVICE}"
    if info.server is not None or entry.server is not None:
        return _cannot_ask_again(info, entry)
    current = _current_revision(entry)
    if revision is not None and current is not None and revision != current:
        return (
            f"This trace was made with {alias} at revision {revision[:12]}, "
            f"and this site now has {current[:12]}. {ADVICE}"
        )
    return None


def cannot_branch(info: Info) -> str | None:
    """Why a trace that can be run again still cannot be continued from one of its steps."""
    if info.server is None or cannot_rerun(info):
        return None
    return cannot_continue(site_catalog().get(info.model.alias), info)


def require_replayable(info: Info) -> None:
    if reason := cannot_rerun(info):
        raise Conflict(reason, code="cannot_rerun")


def _cannot_ask_again(info: Info, entry: CatalogEntry) -> str | None:
    """A server states no revision, so its kind and its name for the model have to do."""
    if info.source is not None:
        return f"This trace was imported, so this site cannot run it again. {ADVICE}"
    if entry.server and (info.server, info.model.repository) == (protocol_of(entry).label, entry.repository):
        return None
    return f"This trace was made with {entry.alias}, which is now another model on this site. {ADVICE}"


def _current_revision(entry: CatalogEntry) -> str | None:
    """None when only a worker can tell, since the model's files are not on this machine."""
    if re.fullmatch(r"[0-9a-f]{40}", entry.revision or ""):
        return entry.revision
    try:
        return ModelFiles.locate(entry, download=False).revision
    except ModelUnavailable:
        return None
