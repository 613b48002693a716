"""A model's files, from the hub or a folder. Only configuration, tokenizer and safetensors are fetched."""

import hashlib
import json
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import CachedRepoTreeNotFoundError

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.hub.download import Download, download

WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"
HAS_ADAPTER = (
    f"it holds an adapter ({ADAPTER_CONFIG}), and adapters are not loaded. Merge it into the weights with "
    "PEFT's merge_and_unload(), and save the result in a new folder"
)
# How long a model whose weights are cached waits to hear whether the hub has an optional file.
OPTIONAL_FILE_SECONDS = 10

# Of the files that are ever asked for, those that these commits of the built-in models have.
_BASIC = frozenset({"config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS})
_GENERATION, _SPECIAL = "generation_config.json", "special_tokens_map.json"
_FILES_OF_COMMIT = {
    "607a30d783dfa663caf39e06633721c8d4cfcd7e": _BASIC | {_GENERATION},
    "2290a62682d06624634c1f46a6ad5be0f47f38aa": _BASIC | {_GENERATION},
    "12fd25f77366fa6b3b4b768ec3050bf629380bac": _BASIC | {_GENERATION, _SPECIAL},
    "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2": _BASIC | {_GENERATION, _SPECIAL, "chat_template.jinja"},
    "a39f36b100fe8a5377810d56c3f4789b9c53ac42": _BASIC | {_SPECIAL},
}


@dataclass(frozen=True)
class ModelFiles:
    """The files of one exact revision. What is not in `folder` yet is downloaded when it is asked for."""

    entry: CatalogEntry
    folder: Path
    revision: str

    @classmethod
    def locate(cls, entry: CatalogEntry, *, download: bool = True) -> "ModelFiles":
        entry.require_local()
        if entry.path is not None:
            if not (entry.path / "config.json").is_file():
                is_adapter = (entry.path / ADAPTER_CONFIG).is_file()
                raise unavailable(entry, HAS_ADAPTER if is_adapter else "its folder has no config.json")
            return cls(entry, entry.path, _folder_revision(entry.path))
        config = _fetch(entry, "config.json", entry.revision, use_network=download)
        if config is None:
            raise unavailable(entry, "its config.json is not on this machine or the hub")
        # The hub's cache names each snapshot folder after its commit, which resolves a branch name.
        return cls(entry, config.parent, config.parent.name)

    def find(self, name: str) -> Path | None:
        """The file, or None if the model is known to have none. Where that cannot be known, it fails."""
        if (self.folder / name).is_file():
            return self.folder / name
        if self.entry.path:
            return None
        if (listed := self._listed_files()) is None:
            return self._ask_hub(name) if self.is_cached else _fetch(self.entry, name, self.revision)
        if name not in listed:
            return None
        if (path := _fetch(self.entry, name, self.revision)) is None:
            raise unavailable(self.entry, f"its {name} is not on this machine, and could not be downloaded")
        return path

    def require(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            raise unavailable(self.entry, f"it has no {name}")
        return path

    def read_json(self, name: str) -> dict[str, Any]:
        """An optional JSON file's object, or an empty one."""
        path = self.find(name)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (ValueError, TypeError) as error:
            raise unavailable(self.entry, f"its {name} is not a JSON object") from error

    @property
    def has_weights(self) -> bool:
        shards = self._shards() if (self.folder / WEIGHTS_INDEX).is_file() else []
        return (self.folder / WEIGHTS).is_file() or (
            bool(shards) and all((self.folder / shard).is_file() for shard in shards)
        )

    @property
    def is_cached(self) -> bool:
        """Whether every file that a model cannot do without is here."""
        return self.has_weights and (self.folder / "tokenizer.json").is_file()

    def fetch_weights(self) -> list[Path]:
        is_sharded = self.has_weights and not (self.folder / WEIGHTS).is_file()
        if not is_sharded and (single := self.find(WEIGHTS)):
            return [single]
        if not (shards := self._shards()):
            raise unavailable(self.entry, "it has no safetensors weights, and no other kind is loaded")
        return [self.require(shard) for shard in shards]

    def _shards(self) -> list[str]:
        return sorted(set(self.read_json(WEIGHTS_INDEX).get("weight_map", {}).values()))

    def _listed_files(self) -> frozenset[str] | None:
        """What the commit holds, if that is known without the hub. `hf download` leaves such a list."""
        try:
            return _FILES_OF_COMMIT.get(self.revision) or frozenset(
                file.path for file in hub.get_cached_repo_tree(self.entry.repository, revision=self.revision)
            )
        except CachedRepoTreeNotFoundError:
            return None

    def _ask_hub(self, name: str) -> Path | None:
        """A cache may hold only part of a repository. In offline mode, the operator vouches for it."""
        is_known_absent = hub.try_to_load_from_cache(self.entry.repository, name, revision=self.revision)
        if is_known_absent or hub.is_offline_mode():
            return None
        result = download(self.entry.repository, name, self.revision, answer_within=OPTIONAL_FILE_SECONDS)
        if result.path is None and result.status != HTTPStatus.NOT_FOUND:
            raise unavailable(
                self.entry,
                f"the cache does not say whether it has a {name}, and {_why_not(result)}. "
                "Try again, or set HF_HUB_OFFLINE=1 if all of the model's files are in the cache",
            )
        return Path(result.path) if result.path else None


def is_cached(entry: CatalogEntry) -> bool:
    """Whether the model can load with no download. It never uses the network."""
    try:
        return ModelFiles.locate(entry, download=False).is_cached
    except ModelUnavailable:
        return False


def unavailable(entry: CatalogEntry, reason: str) -> ModelUnavailable:
    return ModelUnavailable(f"The model {entry.alias} ({entry.repository}) cannot be loaded: {reason}.")


def _fetch(entry: CatalogEntry, name: str, revision: str | None, *, use_network: bool = True) -> Path | None:
    """The file's path, or None if the repository has no such file."""
    try:
        cached = hub.try_to_load_from_cache(entry.repository, name, revision=revision)
    except (OSError, ValueError) as error:
        raise unavailable(entry, f"it cannot be looked up in the cache ({type(error).__name__})") from error
    if cached is not None or not use_network:
        return Path(cached) if isinstance(cached, str) else None
    result = download(entry.repository, name, revision)
    if result.path is None and result.status != HTTPStatus.NOT_FOUND:
        raise unavailable(entry, _why_not(result))
    return Path(result.path) if result.path else None


def _why_not(failed: Download) -> str:
    if failed.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return (
            f"the hub answered HTTP {failed.status}, as it does for a gated, private or misspelled "
            "repository. Accept its terms on the hub, and set HF_TOKEN to a token of that account"
        )
    reason = f"the hub answered HTTP {failed.status}" if failed.status else failed.reason
    return f"its download failed ({reason or 'the hub cannot be reached'})"


def _folder_revision(folder: Path) -> str:
    """A hash that changes when a folder's model does: small files whole, and weights by samples."""
    digest = hashlib.sha256()
    for path in sorted(
        [*folder.glob("*.safetensors"), folder / "config.json", *folder.glob("tokenizer.json")]
    ):
        size = path.stat().st_size
        digest.update(f"{path.name}:{size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(size // 256, 16384)):
                file.seek(offset)
                digest.update(file.read(16384))
    return digest.hexdigest()[:40]
