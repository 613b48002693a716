"""The operator's settings, in the types that the engine takes."""

from functools import cache
from pathlib import Path

from django.conf import settings

from inference.catalog import Catalog
from inference.requests import Limits


def site_catalog() -> Catalog:
    return _load_catalog(str(settings.HEATMAP_MODELS_FILE), settings.HEATMAP_DEFAULT_MODEL)


def site_limits() -> Limits:
    return Limits(
        max_tokens=settings.HEATMAP_MAX_TOKENS,
        max_numbers=settings.HEATMAP_MAX_NUMBERS,
        max_sweep_tokens=settings.HEATMAP_MAX_SWEEP_TOKENS,
    )


@cache
def _load_catalog(models_file: str, default: str) -> Catalog:
    return Catalog.load(Path(models_file).expanduser() if models_file else None, default)
