"""A model's files: those of its weights, and those of the adapter on top of them, if it has one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.hub import adapter_config, gguf_file
from inference.hub.repository import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    COMMIT,
    CONFIG,
    WEIGHTS,
    WEIGHTS_INDEX,
    Repository,
    folder_revision,
    unavailable,
)

PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
ONLY_PICKLES = (
    "it has no safetensors weights, only a pickle ({}), which is never opened because that can run code. "
    "Load it where you trust it, and save it again with save_pretrained()"
)


@dataclass(frozen=True)
class ModelFiles:
    """The files of one exact revision. An adapter's `revision` covers its base's too."""

    entry: CatalogEntry
    revision: str
    # Has the configuration and the weights. For a GGUF file, it holds what was extracted from that.
    model: Repository
    # The same as `model`, for an adapter that lies beside full weights.
    adapter: Repository | None = None

    @classmethod
    def locate(cls, entry: CatalogEntry, *, download: bool = True) -> "ModelFiles":
        own = _locate_own(entry, download)
        if not own.find(ADAPTER_CONFIG):
            if entry.base is not None:
                raise unavailable(
                    entry, f"it was given a base, but it is no adapter: it has no {ADAPTER_CONFIG}"
                )
            return cls(entry, own.revision, own)
        adapter_config.require_supported(own)
        if entry.base is None and _has_full_weights(own):
            return cls(entry, own.revision, own, own)
        base = _locate_base(own, download)
        return cls(entry, _joint_revision(own.revision, base.revision), base, own)

    @property
    def folder(self) -> Path:
        return self.model.folder

    @property
    def gguf(self) -> Path | None:
        return self.model.entry.path if self.model.entry.path not in (None, self.folder) else None

    @property
    def repositories(self) -> list[Repository]:
        """In the order in which they are searched: an adapter's tokenizer and template win."""
        return [self.adapter, self.model] if self.adapter and self.adapter != self.model else [self.model]

    def find(self, name: str) -> Path | None:
        return next(filter(None, (one.find(name) for one in self.repositories)), None)

    def read_json(self, name: str) -> dict[str, Any]:
        """An optional JSON file's object, or an empty one."""
        return next(filter(None, (one.read_json(name) for one in self.repositories)), {})

    @property
    def has_weights(self) -> bool:
        has_adapter = self.adapter is None or self.adapter.holds(ADAPTER_WEIGHTS)
        return has_adapter and (self.gguf is not None or self.model.holds_weights)

    @property
    def is_cached(self) -> bool:
        """Whether every file that a model cannot do without is here."""
        return self.has_weights and any(one.holds("tokenizer.json") for one in self.repositories)

    def weight_files(self, *, download: bool = False) -> list[tuple[Repository, str]]:
        """The safetensors files, which need not be on this machine. An adapter's comes last."""
        has = Repository.find if download else Repository.size_of
        found = [] if self.gguf else [(self.model, name) for name in _weight_names(self.model, has)]
        if self.adapter is None:
            return found
        if has(self.adapter, ADAPTER_WEIGHTS) is None:
            raise _no_safetensors(self.adapter, ("adapter_model.bin",))
        return [*found, (self.adapter, ADAPTER_WEIGHTS)]

    def fetch_weights(self) -> list[Path]:
        return [repository.require(name) for repository, name in self.weight_files(download=True)]


def local_files(entry: CatalogEntry) -> ModelFiles | None:
    """The model's files, if its configuration is on this machine. It never uses the network."""
    try:
        return ModelFiles.locate(entry, download=False)
    except ModelUnavailable:
        return None


def is_cached(entry: CatalogEntry) -> bool:
    """Whether the model can load with no download. It never uses the network."""
    files = local_files(entry)
    try:
        return files is not None and files.is_cached
    except ModelUnavailable:
        return False


def current_revision(entry: CatalogEntry) -> str | None:
    """What a new trace would record. None if that cannot be told until the model's files are here."""
    if files := local_files(entry):
        return files.revision
    pins = [one.revision or "" for one in (entry, entry.base) if one]
    if not all(map(COMMIT.fullmatch, pins)):
        return None
    return _joint_revision(*pins) if entry.base else entry.revision


def pinned_to_its_files(entry: CatalogEntry) -> CatalogEntry:
    """The entry of a folder or a GGUF file, at the revision that it has now. Any other is unchanged."""
    if entry.path is None:
        return entry
    revision_of = folder_revision if entry.path.is_dir() else gguf_file.revision_of
    return replace(entry, revision=revision_of(entry.path))


def _locate_own(entry: CatalogEntry, download: bool) -> Repository:
    entry.require_local()
    try:
        if entry.path is not None and entry.path.is_file():
            own = gguf_file.locate(entry, extract=download)
        else:
            own = Repository.locate(entry, download=download)
    except OSError as error:
        raise unavailable(entry, f"its files cannot be read ({error.strerror})") from error
    if entry.path is not None and entry.revision not in (None, own.revision):
        raise unavailable(entry, "its files have changed since it was added. Remove it, and add it again")
    return own


def _locate_base(adapter: Repository, download: bool) -> Repository:
    entry = adapter.entry
    named = replace(entry.base or adapter_config.named_base(adapter), alias=f"that {entry.alias} adapts")
    base = _locate_own(named, download)
    if base.find(ADAPTER_CONFIG):
        raise unavailable(entry, f"its base, {named.repository}, holds an adapter too. Give a base with none")
    return base


def _joint_revision(adapter: str, base: str) -> str:
    return hashlib.sha256(f"{adapter} on {base}".encode()).hexdigest()[:40]


def _has_full_weights(own: Repository) -> bool:
    """Some trainers save the base's configuration beside an adapter, with no weights."""
    return bool(own.find(CONFIG)) and any(map(own.size_of, (WEIGHTS, WEIGHTS_INDEX, *PICKLES)))


def _weight_names(model: Repository, has: Callable[[Repository, str], object]) -> list[str]:
    is_sharded = model.holds_weights and not model.holds(WEIGHTS)
    if not is_sharded and has(model, WEIGHTS) is not None:
        return [WEIGHTS]
    if not (shards := model.shards):
        raise _no_safetensors(model, PICKLES)
    return shards


def _no_safetensors(repository: Repository, pickles: tuple[str, ...]) -> ModelUnavailable:
    if pickle := next(filter(repository.size_of, pickles), None):
        return unavailable(repository.entry, ONLY_PICKLES.format(pickle))
    return unavailable(repository.entry, "it has no safetensors weights")
