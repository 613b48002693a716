"""Model downloads, each in a thread of its own, so that jobs for other models go on meanwhile."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future

from inference.catalog import Catalog, CatalogEntry
from inference.hub.files import is_cached


class Downloads:
    def __init__(self, catalog: Catalog, fetch: Callable[[CatalogEntry], object]) -> None:
        self._catalog, self._fetch = catalog, fetch
        self._downloads: dict[str, Future[None]] = {}

    def update(self, wanted: Collection[str]) -> list[str]:
        """Start on the wanted models that are not on this machine. Returns all that are under way.

        A failure is kept while its model is wanted, so that the jobs that waited for it fail with it.
        """
        self._downloads = {
            alias: download
            for alias, download in self._downloads.items()
            if alias in wanted or not download.done()
        }
        for alias in wanted:
            entry = self._catalog.get(alias)
            if alias not in self._downloads and entry.path is None and not is_cached(entry):
                download = self._downloads[alias] = Future()
                # A daemon, since nothing can interrupt a download and the worker must be able to exit.
                threading.Thread(
                    target=self._run, args=(entry, download), name="download", daemon=True
                ).start()
        return sorted(alias for alias, download in self._downloads.items() if not download.done())

    def raise_failure(self, alias: str) -> None:
        if (download := self._downloads.get(alias)) and download.done():
            download.result()

    def _run(self, entry: CatalogEntry, download: Future[None]) -> None:
        try:
            self._fetch(entry)
        except Exception as error:
            download.set_exception(error)
        else:
            download.set_result(None)
