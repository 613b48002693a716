"""Who may start a model's download. A visitor's click must not fill someone else's disk."""

from django.conf import settings

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.format.model_size import HALF_PRECISIONS, estimated_parameters
from inference.hub.config import read_text_config, shape_from
from inference.hub.files import ModelFiles, is_cached
from inference.hub.repository import ADAPTER_CONFIG
from traces.access.viewers import Viewer
from traces.conf import added_aliases
from traces.errors import Forbidden
from traces.jobs.heartbeat import model_states

MOST_BYTES_FOR_VISITORS = 2 * 10**9


def download_bytes(entry: CatalogEntry) -> int | None:
    """A hub model's weights, as listed, or else as estimated from its configuration if that is here."""
    # An adapter in a folder may have its base on the hub.
    if entry.server is not None or (entry.path is not None and not (entry.path / ADAPTER_CONFIG).is_file()):
        return None
    if entry.download_mb is not None:
        return entry.download_mb * 10**6
    try:
        files = ModelFiles.locate(entry, download=False)
        config, shape = read_text_config(files), shape_from(files)
    except ModelUnavailable:
        return None
    if files.model.entry.path is not None:
        return None
    is_half = (config.get("dtype") or config.get("torch_dtype")) in HALF_PRECISIONS
    return estimated_parameters(shape) * (2 if is_half else 4)


def spell_size(size: int) -> str:
    return f"{size / 10**9:.1f} GB" if size >= 10**9 else f"{max(1, round(size / 10**6))} MB"


def with_size(entry: CatalogEntry) -> str:
    """A model's name in a menu."""
    size = download_bytes(entry)
    return entry.alias if size is None else f"{entry.alias} ({spell_size(size)})"


def require_may_download(viewer: Viewer, entry: CatalogEntry) -> None:
    """Refuse a visitor's job that would make a worker start a large download."""
    size = download_bytes(entry) or 0
    if size <= MOST_BYTES_FOR_VISITORS or is_cached(entry) or viewer.is_staff:
        return
    # The operator has agreed to an added model's size, and workers download it at once.
    if entry.alias in added_aliases():
        return
    # A worker on another machine has its own files.
    if (state := model_states()[entry.alias]).ready or state.state == "loading":
        return
    message = (
        f"The model {entry.alias} is a {spell_size(size)} download, and only this site's staff may start one "
        f"of more than {MOST_BYTES_FOR_VISITORS // 10**9} GB. Choose another model, or ask "
        f"{settings.HEATMAP_CONTACT} to run: heatmap download {entry.alias}"
    )
    raise Forbidden(message, code="staff_required")
