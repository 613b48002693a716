"""Look inside with the very file that a trace's server runs. Only the operator may add it."""

from dataclasses import dataclass, replace
from pathlib import Path

from inference.catalog import CatalogEntry
from inference.hub.files import pinned_to_its_files
from inference.hub.sources import gguf_fits
from inference.servers.model_file import served_file
from traces.catalog import adding
from traces.conf import site_catalog
from traces.models import TraceRow
from traces.trace.read import outline_of
from traces.trace.replaying import cannot_rerun


@dataclass(frozen=True)
class Offer:
    served: CatalogEntry
    path: Path
    # The one that the file has here already, or else a free one.
    alias: str
    is_new: bool

    def accept(self) -> None:
        if self.is_new:
            proposal = adding.propose_local(str(self.path), self.alias)
            description = f"The file that the server behind {self.served.alias} runs."
            # Ollama's files are named by their hashes, which would tell a visitor nothing.
            entry = replace(proposal.entry, repository=self.served.repository, description=description)
            adding.add([replace(proposal, entry=entry)])


def offer_for(row: TraceRow) -> Offer | None:
    """None unless the server's model is still the trace's, and its file is on this machine and fits."""
    info = outline_of(row).info
    if info.server is None or cannot_rerun(info):
        return None
    served = site_catalog().get(info.model.alias)
    if served.server is None or (path := served_file(served.server)) is None or not gguf_fits(path):
        return None
    twin = adding.twin_of(pinned_to_its_files(CatalogEntry.of(str(path))))
    return Offer(served, path, twin or adding.free_alias(f"{served.alias[:56]}-file"), is_new=twin is None)
