"""A model's files, from the hub or a folder. Only configuration, tokenizer and safetensors are fetched."""

import hashlib
import json
import logging
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.hub.download import Download, download

logger = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
# How long a model that could load from the cache waits to hear whether the hub has an optional file.
OPTIONAL_FILE_SECONDS = 3

# The snapshots that the hub gave no answer about, so that this process waits only once for each.
_unanswered: set[Path] = set()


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
                raise unavailable(entry, "its folder has no config.json")
            return cls(entry, entry.path, _folder_revision(entry.path))
        config = _fetch(entry, "config.json", entry.revision, use_network=download)
        if config is None:
            raise unavailable(entry, "its config.json is not on this machine or the hub")
        # The hub's cache names each snapshot folder after its commit, which resolves a branch name.
        return cls(entry, config.parent, config.parent.name)

    def find(self, name: str) -> Path | None:
        if (self.folder / name).is_file():
            return self.folder / name
        if self.entry.path:
            return None
        return self._find_optional(name) if self.is_cached else _fetch(self.entry, name, self.revision)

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

    def _find_optional(self, name: str) -> Path | None:
        """`hf download` leaves no note of the files that a repository lacks, and may have skipped some."""
        is_known_absent = hub.try_to_load_from_cache(self.entry.repository, name, revision=self.revision)
        if is_known_absent or self.folder in _unanswered or hub.is_offline_mode():
            return None
        result = download(self.entry.repository, name, self.revision, answer_within=OPTIONAL_FILE_SECONDS)
        if result.path is None and result.status != HTTPStatus.NOT_FOUND:
            _unanswered.add(self.folder)
            details = {"model": self.entry.alias, "reason": _why_not(result)}
            logger.warning("hub gave no answer; using the cached files only", extra=details)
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
