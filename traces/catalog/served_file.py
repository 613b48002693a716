"""Look inside with the very file that a trace's server runs. Only the operator may add it."""

from dataclasses import replace

from inference.catalog import CatalogEntry
from inference.errors import InvalidInput
from inference.hub.sources import inspect_source
from inference.servers.model_file import served_file
from traces.catalog.adding import Proposal, free_alias, twin_of
from traces.conf import site_catalog
from traces.errors import Conflict
from traces.models import TraceRow
from traces.trace.read import outline_of
from traces.trace.replaying import cannot_rerun


def propose_served_file(row: TraceRow) -> Proposal:
    """Its alias is the one that the file has here already, or else a free one."""
    served = _server_of(row)
    if served is None or served.server is None or (path := served_file(served.server)) is None:
        raise Conflict("The file that this trace’s server runs was not found on this machine.")
    try:
        found = inspect_source(str(path), alias=free_alias(f"{served.alias[:56]}-file"))
    except InvalidInput as error:
        raise Conflict(f"The server’s own file cannot be used. {error.message}") from None
    entry = replace(
        found.entry,
        alias=twin_of(found.entry) or found.entry.alias,
        # Ollama's files are named by their hashes.
        repository=served.repository,
        description=f"The file that the server behind {served.alias} runs.",
    )
    return Proposal(entry, found.size_bytes, found.download_bytes, found.memory_bytes)


def _server_of(row: TraceRow) -> CatalogEntry | None:
    """None unless the alias still means the server's model that made the trace."""
    info = outline_of(row).info
    return None if info.server is None or cannot_rerun(info) else site_catalog().get(info.model.alias)
