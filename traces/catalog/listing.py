"""What the page and the command say about each model."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.text import get_text_list

from inference.catalog import CatalogEntry
from inference.hub.files import ModelFiles, is_cached
from inference.servers.supported_params import protocol_of
from traces.access.downloads import spell_size
from traces.conf import added_aliases, site_catalog
from traces.models import AddedModel, Worker
from traces.trace.model_specs import ListedModel, list_models

# By the capability that the checks at load grant.
VIEWS = {
    "logit_lens": "layers",
    "attention": "attention",
    "activations": "activations",
    "trajectories": "trajectories",
    "attribution": "attribution",
    "ablation": "ablation",
    "neurons": "neurons",
}


@dataclass(frozen=True)
class Card:
    """`place` is a path or an address, which only the operator may see."""

    model: ListedModel
    kind: str
    place: str
    is_added: bool
    size_bytes: int | None
    state: str
    # While it downloads: the bytes that have arrived, and all that are expected.
    downloaded_bytes: int | None
    download_bytes: int | None
    shows: str

    @property
    def is_changing(self) -> bool:
        return self.model.state == "loading"

    @property
    def size(self) -> str:
        return spell_size(self.size_bytes) if self.size_bytes else ""

    @property
    def progress(self) -> str:
        arrived, whole = self.downloaded_bytes, self.download_bytes
        if not arrived:
            return "Starting"
        return f"{spell_size(min(arrived, whole))} of {spell_size(whole)}" if whole else spell_size(arrived)


def list_cards() -> list[Card]:
    """Added models come first, the newest at the top."""
    catalog, added, workers = site_catalog(), added_aliases(), list(Worker.objects.alive())
    rows = {row.alias: row for row in AddedModel.objects.filter(alias__in=added).reverse()}
    models = {model.alias: model for model in list_models()}
    return [
        _card(models[alias], catalog.get(alias), rows.get(alias), workers)
        for alias in dict.fromkeys([*rows, *models])
    ]


def kind_of(entry: CatalogEntry) -> str:
    if entry.server is not None:
        return f"Behind a server ({protocol_of(entry).label})"
    if entry.base is not None:
        return f"LoRA adapter on {entry.base.repository}"
    if entry.path is None:
        return "From Hugging Face"
    return "GGUF file" if entry.path.is_file() else "From a folder"


def place_of(entry: CatalogEntry) -> str:
    return entry.server.url if entry.server else str(entry.path or "")


def _card(
    model: ListedModel, entry: CatalogEntry, added: AddedModel | None, workers: Sequence[Worker]
) -> Card:
    downloads = [w.downloaded_bytes.get(entry.alias, 0) for w in workers if entry.alias in w.downloading]
    size = added.size_bytes if added else model.download_bytes or _size_on_disk(entry)
    return Card(
        model=model,
        kind=kind_of(entry),
        place=place_of(entry),
        is_added=added is not None,
        size_bytes=size,
        state="Downloading" if downloads else _state(model, entry),
        downloaded_bytes=min(downloads, default=None),
        download_bytes=(added and added.download_bytes) or size,
        shows=_shows(entry, workers),
    )


def _size_on_disk(entry: CatalogEntry) -> int | None:
    """For a folder or a file that the models file names."""
    if entry.path is None or not is_cached(entry):
        return None
    files = ModelFiles.locate(entry, download=False)
    return sum(file.stat().st_size for file in filter(None, [files.gguf, *files.fetch_weights()]))


def _state(model: ListedModel, entry: CatalogEntry) -> str:
    if model.state != "available":
        return {"loaded": "In memory", "loading": "Loading", "failed": "Cannot load"}.get(
            model.state, "Waiting for a worker"
        )
    return "Ready" if entry.server or model.ready or is_cached(entry) else "Downloads on first use"


def _shows(entry: CatalogEntry, workers: Sequence[Worker]) -> str:
    if entry.server is not None:
        scores = ", and can score a text that you give" * ("continuation" in protocol_of(entry).also_supports)
        return f"Shows the likeliest candidates{scores}. A server does not show the model’s insides."
    checked = [worker.switched_off[entry.alias] for worker in workers if entry.alias in worker.switched_off]
    if not checked:
        return "Shows candidates, the sampler, and the inner views that pass the checks when it loads."
    shown = ["candidates", "the sampler", *(view for name, view in VIEWS.items() if name not in checked[0])]
    lacking = [view for name, view in VIEWS.items() if name in checked[0]]
    cannot = f" It cannot show {get_text_list([*lacking], 'or')}." if lacking else ""
    return f"Shows {get_text_list([*shown], 'and')}.{cannot}"
