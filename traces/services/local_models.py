"""Which local model to offer for a trace whose own model shows no insides."""

import re

from inference.errors import Unsupported
from inference.format.trace import Info, Trace
from inference.scoring import was_templated
from inference.servers.fitting import protocol_of
from inference.servers.transcript import NEEDS_LOCAL_MODEL
from traces.conf import site_catalog

SMALL_CHAT_MODEL = "smollm2-135m-instruct"


def suggested_model(info: Info) -> str:
    """One with the same name if there is one. Otherwise a chat model for a chat, or else the default."""
    catalog = site_catalog()
    local, name = catalog.local_aliases, _letters(info.model.repository or "")
    namesakes = sorted((alias for alias in local if _letters(alias) in name), key=len, reverse=True)
    wanted = [*namesakes, *[SMALL_CHAT_MODEL] * bool(was_templated(info)), catalog.default, *local]
    return next(alias for alias in wanted if alias in local)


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
