"""Model downloads, each in a thread of its own, so that jobs for other models go on meanwhile."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

from inference.catalog import CatalogEntry
from inference.hub.files import is_cached


@dataclass(frozen=True)
class _Download:
    # The files that the hub's cache had before it began. They may be another revision's.
    earlier: frozenset[Path]
    result: Future[Exception | None] = field(default_factory=Future)


class Downloads:
    def __init__(self, fetch: Callable[[CatalogEntry], object]) -> None:
        self._fetch = fetch
        # Replaced, never changed, since the watchdog's thread walks it.
        self._downloads: dict[CatalogEntry, _Download] = {}

    def update(self, wanted: Collection[CatalogEntry]) -> list[str]:
        """Start on the wanted models that are not on this machine. Returns the aliases of all under way.

        A failure is kept while its model is wanted, so that the jobs that waited for it fail with it.
        """
        kept = {e: one for e, one in self._downloads.items() if e in wanted or not one.result.done()}
        new = [entry for entry in wanted if entry not in kept and _hub_parts(entry) and not is_cached(entry)]
        self._downloads = kept | {entry: self._start(entry) for entry in new}
        return sorted({entry.alias for entry, one in self._downloads.items() if not one.result.done()})

    def failure(self, entry: CatalogEntry) -> Exception | None:
        download = self._downloads.get(entry)
        return download.result.result() if download and download.result.done() else None

    def bytes_so_far(self) -> dict[str, int]:
        """How much each download that is under way has written, by alias."""
        return {
            entry.alias: sum(size for file, size in _cached_files(entry).items() if file not in one.earlier)
            for entry, one in self._downloads.items()
            if not one.result.done()
        }

    def _start(self, entry: CatalogEntry) -> _Download:
        download = _Download(frozenset(_cached_files(entry)))
        # A daemon, since nothing can interrupt a download and the worker must be able to exit.
        threading.Thread(target=self._run, args=(entry, download), name="download", daemon=True).start()
        return download

    def _run(self, entry: CatalogEntry, download: _Download) -> None:
        try:
            self._fetch(entry)
        except Exception as error:
            download.result.set_result(error)
        else:
            download.result.set_result(None)


def _hub_parts(entry: CatalogEntry) -> list[CatalogEntry]:
    """An adapter and its base may each be on the hub or in a folder."""
    return [part for part in (entry, entry.base) if part is not None and part.path is None]


def _cached_files(entry: CatalogEntry) -> dict[Path, int]:
    """The size of each file that the hub's cache has for the model, whole or in part."""
    sizes = {}
    for part in _hub_parts(entry):
        folder = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=part.repository, repo_type="model"))
        for file in folder.glob("blobs/*"):
            # A file is renamed when it is complete.
            with suppress(OSError):
                sizes[file] = file.stat().st_size
    return sizes
