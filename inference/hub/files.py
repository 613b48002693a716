"""A model's files, from the hub or a folder. Only configuration, tokenizer and safetensors are fetched."""

import hashlib
import json
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import LocalEntryNotFoundError

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable

WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class ModelFiles:
    """The files of one exact revision. What is not in `folder` yet is downloaded when it is asked for."""

    entry: CatalogEntry
    folder: Path
    revision: str

    @classmethod
    def locate(cls, entry: CatalogEntry, *, download: bool = True) -> "ModelFiles":
        if entry.path is not None:
            if not (entry.path / "config.json").is_file():
                raise unavailable(entry, "its folder has no config.json")
            return cls(entry, entry.path, _folder_revision(entry.path))
        config = _fetch(entry, "config.json", entry.revision, download=download)
        if config is None:
            raise unavailable(entry, "its config.json is not on this machine or the hub")
        # The hub's cache names each snapshot folder after its commit, which resolves a branch name.
        return cls(entry, config.parent, config.parent.name)

    def find(self, name: str) -> Path | None:
        if (self.folder / name).is_file():
            return self.folder / name
        return None if self.entry.path else _fetch(self.entry, name, self.revision)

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
        return any(self.folder.glob("*.safetensors"))

    def fetch_weights(self) -> list[Path]:
        if single := self.find(WEIGHTS):
            return [single]
        shards = sorted(set(self.read_json(WEIGHTS_INDEX).get("weight_map", {}).values()))
        if not shards:
            raise unavailable(self.entry, "it has no safetensors weights, and no other kind is loaded")
        return [self.require(shard) for shard in shards]


def unavailable(entry: CatalogEntry, reason: str) -> ModelUnavailable:
    return ModelUnavailable(f"The model {entry.alias} ({entry.repository}) cannot be loaded: {reason}.")


def _fetch(entry: CatalogEntry, name: str, revision: str | None, *, download: bool = True) -> Path | None:
    """The file's path, or None if the repository has no such file."""
    try:
        cached = hub.try_to_load_from_cache(entry.repository, name, revision=revision)
        if cached is not None or not download:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hub.hf_hub_download(entry.repository, name, revision=revision))
    except Exception as error:
        status = _http_status(error)
        if status == HTTPStatus.NOT_FOUND or (
            isinstance(error, LocalEntryNotFoundError) and hub.is_offline_mode()
        ):
            return None
        # The hub's own messages hold addresses and paths, which are not for visitors.
        reason = f"the hub answered HTTP {status}" if status else getattr(error, "strerror", None)
        raise unavailable(entry, f"its download failed ({reason or 'the hub cannot be reached'})") from error


def _http_status(error: BaseException | None) -> int | None:
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _http_status(error.__cause__)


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
