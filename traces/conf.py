"""The operator's settings, in the types that the engine takes."""

import json
import os
from functools import cache
from pathlib import Path

from django.conf import settings

from inference.catalog import Catalog, CatalogEntry
from inference.catalog.entries import URL_RULE, is_server_url
from inference.errors import InvalidInput
from inference.requests import Limits
from inference.servers.listing import entries_of, list_models

# Hands a server's list on to child processes, so that they agree, and restart even while it is down.
LISTING_VARIABLE = "_HEATMAP_SERVER_LISTING"


def site_catalog() -> Catalog:
    file, default = str(settings.HEATMAP_MODELS_FILE), settings.HEATMAP_DEFAULT_MODEL
    return _load_catalog(file, default, settings.HEATMAP_SERVER_URL)


def site_limits() -> Limits:
    return Limits(
        max_tokens=settings.HEATMAP_MAX_TOKENS,
        max_numbers=settings.HEATMAP_MAX_NUMBERS,
        max_sweep_tokens=settings.HEATMAP_MAX_SWEEP_TOKENS,
        max_study_rows=settings.HEATMAP_MAX_STUDY_ROWS,
        max_study_tokens=settings.HEATMAP_MAX_STUDY_TOKENS,
    )


@cache
def _load_catalog(models_file: str, default: str, server_url: str) -> Catalog:
    listed = _listed_by(server_url) if server_url else []
    return Catalog.load(Path(models_file).expanduser() if models_file else None, default, listed)


def _listed_by(url: str) -> list[CatalogEntry]:
    if not is_server_url(url):
        raise InvalidInput(f"HEATMAP_SERVER_URL must be {URL_RULE}.")
    listing = json.loads(os.environ.get(LISTING_VARIABLE, "{}"))
    if url not in listing:
        listing = {url: list_models(url, "The server that HEATMAP_SERVER_URL names")}
        os.environ[LISTING_VARIABLE] = json.dumps(listing)
    return entries_of(url, listing[url])
