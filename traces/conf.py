"""The operator's settings and models, in the types that the engine takes."""

import json
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from django import db
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

from inference.catalog import BUILT_IN, Catalog, CatalogEntry
from inference.catalog.entries import URL_RULE, is_server_url
from inference.errors import InvalidInput
from inference.requests import Limits
from inference.servers.listing import entries_of, list_models
from traces.models import AddedModel

# Hands a server's list on to child processes, so that they agree, and restart even while it is down.
LISTING_VARIABLE = "_HEATMAP_SERVER_LISTING"

# The added models, as this process last read them.
_added: tuple[CatalogEntry, ...] = ()
# Set as each request starts, so that one which needs the catalog reads them once, and no other does.
_is_stale = ContextVar("is_stale", default=False)


def site_catalog() -> Catalog:
    """All models on offer. Outside a request, added ones are as `read_added_models` last found them."""
    return _with_added(*_configuration(), settings.HEATMAP_DEFAULT_MODEL, _added_models())


def configured_models() -> dict[str, CatalogEntry]:
    """The built-in models, and those of the models file and of HEATMAP_SERVER_URL. It needs no database."""
    return _configured(*_configuration())


def added_aliases() -> Collection[str]:
    return {entry.alias for entry in _added_models()} - configured_models().keys()


def read_added_models() -> None:
    global _added
    _is_stale.set(False)
    _added = tuple(map(CatalogEntry.from_data, AddedModel.objects.values_list("entry", flat=True)))


def follow_catalog(
    respond: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    """Middleware, by which each request sees the models that any process has added or removed."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        _is_stale.set(True)
        try:
            return respond(request)
        finally:
            _is_stale.set(False)

    return middleware


def site_limits() -> Limits:
    return Limits(
        max_tokens=settings.HEATMAP_MAX_TOKENS,
        max_numbers=settings.HEATMAP_MAX_NUMBERS,
        max_sweep_tokens=settings.HEATMAP_MAX_SWEEP_TOKENS,
        max_study_rows=settings.HEATMAP_MAX_STUDY_ROWS,
        max_study_tokens=settings.HEATMAP_MAX_STUDY_TOKENS,
    )


def _added_models() -> tuple[CatalogEntry, ...]:
    if _is_stale.get():
        # The health check must answer while the database is down.
        with suppress(db.Error):
            read_added_models()
    return _added


def _configuration() -> tuple[str, str]:
    return str(settings.HEATMAP_MODELS_FILE), settings.HEATMAP_SERVER_URL


@cache
def _configured(models_file: str, server_url: str) -> dict[str, CatalogEntry]:
    listed = _listed_by(server_url) if server_url else []
    file = Path(models_file).expanduser() if models_file else None
    # The site's own default may be an added model, so it is checked only once those are known.
    return Catalog.load(file, BUILT_IN[0].alias, listed).entries


@cache
def _with_added(models_file: str, server_url: str, default: str, added: tuple[CatalogEntry, ...]) -> Catalog:
    """An alias that the models file has taken since means the file's model."""
    configured = _configured(models_file, server_url)
    catalog = Catalog(configured | {e.alias: e for e in added if e.alias not in configured}, default)
    catalog.get(default)
    return catalog


def _listed_by(url: str) -> list[CatalogEntry]:
    if not is_server_url(url):
        raise InvalidInput(f"HEATMAP_SERVER_URL must be {URL_RULE}.")
    listing = json.loads(os.environ.get(LISTING_VARIABLE, "{}"))
    if url not in listing:
        listing = {url: list_models(url, "The server that HEATMAP_SERVER_URL names")}
        os.environ[LISTING_VARIABLE] = json.dumps(listing)
    return entries_of(url, listing[url])
