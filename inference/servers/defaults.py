"""The sampling settings that a server uses where a request states none, as far as it tells them."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError, InvalidInput
from inference.params import FIELDS
from inference.servers.supported_params import connect

# A visitor waits for the answer.
SILENCE_SECONDS = 3
KEPT_SECONDS = 60


def stated_defaults(entry: CatalogEntry) -> dict[str, Any]:
    """By this site's names. Empty for a local model, and for a server that does not answer without a key."""
    return dict(_asked(entry, int(time.monotonic() // KEPT_SECONDS))) if entry.server else {}


@lru_cache(64)
def _asked(entry: CatalogEntry, period: int) -> dict[str, Any]:
    assert entry.server is not None
    # A visitor with no access to the model can cause this, so the key is not sent.
    protocol = connect(replace(entry, server=replace(entry.server, api_key_env=None)), SILENCE_SECONDS)

    async def ask() -> dict[str, Any]:
        with suppress(HeatmapError):
            async with protocol.connection:
                return await protocol.defaults()
        return {}

    # In a thread, since the caller's may have an event loop already.
    with ThreadPoolExecutor(1) as thread:
        stated = thread.submit(asyncio.run, ask()).result()
    usable = {}
    for name, value in stated.items():
        with suppress(InvalidInput):
            usable[name] = FIELDS[name].rule.parse(name, value)
    return usable
