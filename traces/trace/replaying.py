"""Whether this site still has the model revision that made a trace, and which local one to offer instead."""

import re

from inference.catalog import CatalogEntry
from inference.derive.scoring import was_templated
from inference.errors import Unsupported
from inference.format.trace import Info, Trace
from inference.hub.files import current_revision
from inference.servers.deriving import cannot_continue
from inference.servers.supported_params import protocol_of
from inference.servers.transcript import NEEDS_LOCAL_MODEL
from traces.conf import site_catalog
from traces.errors import Conflict
from traces.render.blocks import is_chat

ADVICE = "You can still score its text with a model that is here."
CHAT_NAME = re.compile("instruct|chat")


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
    current = current_revision(entry)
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


def suggested_model(info: Info) -> str:
    """The local model with the name of the trace's own. Otherwise the default, or one that reads a chat."""
    catalog = site_catalog()
    local, name = catalog.local_aliases, _letters(info.model.repository or "")
    wants_chat = is_chat(info) or (was_templated(info) is None and bool(CHAT_NAME.search(name)))
    namesakes = [
        alias
        for alias in local
        if _letters(alias) in name and not (wants_chat and catalog.get(alias).is_base)
    ]
    if namesakes:
        return max(namesakes, key=len)
    usual = catalog.default if catalog.default in local else local[0]
    return catalog.chat_model_for(usual) if wants_chat else usual


def scoring_models() -> list[str]:
    """The aliases that can score a given text."""
    entries = site_catalog().entries.values()
    return [e.alias for e in entries if e.server is None or "continuation" in protocol_of(e).also_supports]


def require_insides(trace: Trace) -> Trace:
    if trace.info.server is not None:
        offer = f"Through the API, post a model such as {suggested_model(trace.info)} to score/."
        raise Unsupported(f"{NEEDS_LOCAL_MODEL} {offer}", code="needs_local_model")
    return trace


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
