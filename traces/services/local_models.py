"""Which local model to offer for a trace whose own model shows no insides."""

import re

from inference.errors import Unsupported
from inference.format.trace import Info, Trace
from inference.servers.fitting import protocol_of
from inference.servers.transcript import NEEDS_LOCAL_MODEL
from traces.conf import site_catalog


def suggested_model(info: Info) -> str:
    """The local model with a server's name for its own. Otherwise the default, or one that reads a chat."""
    catalog, stated = site_catalog(), info.params or info.reported
    local, name = catalog.local_aliases, _letters(info.model.repository or "")
    if info.server is not None and (namesakes := [alias for alias in local if _letters(alias) in name]):
        return max(namesakes, key=len)
    usual = catalog.default if catalog.default in local else local[0]
    is_chat = stated is not None and (stated.messages or (info.server and stated.use_chat_template))
    return catalog.chat_model_for(usual) if is_chat else usual


def scoring_models() -> list[str]:
    """The aliases that can score a given text."""
    entries = site_catalog().entries.values()
    return [e.alias for e in entries if e.server is None or "continuation" in protocol_of(e).also_honours]


def require_insides(trace: Trace) -> Trace:
    if trace.info.server is not None:
        offer = f"Through the API, post a model such as {suggested_model(trace.info)} to score/."
        raise Unsupported(f"{NEEDS_LOCAL_MODEL} {offer}", code="needs_local_model")
    return trace


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
