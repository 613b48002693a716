"""The files of one folder or hub commit. Only configuration, tokenizer and safetensors are fetched."""

import hashlib
import json
import re
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import CachedRepoTreeNotFoundError
from safetensors import SafetensorError, safe_open

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.hub.download import Reply, Tensors, ask

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
COMMIT = re.compile(r"[0-9a-f]{40}")
# How long a model whose weights are cached waits to hear whether the hub has an optional file.
OPTIONAL_FILE_SECONDS = 10

# Of the files that are ever asked for, those that these commits of the built-in models have.
_BASIC = frozenset({CONFIG, "tokenizer.json", "tokenizer_config.json", WEIGHTS})
_GENERATION, _SPECIAL = "generation_config.json", "special_tokens_map.json"
_FILES_OF_COMMIT = {
    "607a30d783dfa663caf39e06633721c8d4cfcd7e": _BASIC | {_GENERATION},
    "2290a62682d06624634c1f46a6ad5be0f47f38aa": _BASIC | {_GENERATION},
    "12fd25f77366fa6b3b4b768ec3050bf629380bac": _BASIC | {_GENERATION, _SPECIAL},
    "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2": _BASIC | {_GENERATION, _SPECIAL, "chat_template.jinja"},
    "a39f36b100fe8a5377810d56c3f4789b9c53ac42": _BASIC | {_SPECIAL},
}


@dataclass(frozen=True)
class Repository:
    """What is not in `folder` yet is downloaded when it is asked for."""

    entry: CatalogEntry
    folder: Path
    revision: str
    # Without it, a file that is not on this machine counts as absent.
    may_download: bool = True

    @classmethod
    def locate(cls, entry: CatalogEntry, *, download: bool = True) -> "Repository":
        if entry.path is not None:
            if not any((entry.path / name).is_file() for name in (CONFIG, ADAPTER_CONFIG)):
                is_there = entry.path.exists()
                raise unavailable(entry, f"its folder has no {CONFIG}" if is_there else "its files are gone")
            return cls(entry, entry.path, folder_revision(entry.path))
        for use_network in (False, download):
            for name in (CONFIG, ADAPTER_CONFIG):
                if config := _fetch(entry, name, entry.revision, use_network=use_network):
                    # The cache names each snapshot folder after its commit, which resolves a branch name.
                    return cls(entry, config.parent, config.parent.name, download)
        if not download or hub.is_offline_mode():
            raise unavailable(entry, f"its {CONFIG} is not on this machine")
        raise unavailable(
            entry,
            f"the hub has no repository of that name at that revision with a {CONFIG}. "
            "For a repository of GGUF files, download one and give its path",
        )

    def holds(self, name: str) -> bool:
        """Whether the file is on this machine."""
        return (self.folder / name).is_file()

    def find(self, name: str) -> Path | None:
        """The file, or None if the model is known to have none. Where that cannot be known, it fails."""
        if self.holds(name):
            return self.folder / name
        if self.entry.path or not self.may_download:
            return None
        if (listed := self._listed_files()) is None:
            return self._ask_hub(name) if self._is_cached else _fetch(self.entry, name, self.revision)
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

    def size_of(self, name: str) -> int | None:
        """A file's size in bytes, without downloading it. None if there is no such file."""
        if self.holds(name):
            return (self.folder / name).stat().st_size
        if self.entry.path or not self.may_download or self._is_known_absent(name):
            return None
        reply = ask("measure", self.entry.repository, name, self.revision)
        if reply.status == HTTPStatus.NOT_FOUND:
            # Asking for the file itself has the cache record that there is none.
            self.find(name)
        elif reply.size is None:
            raise unavailable(self.entry, why_not(reply))
        return reply.size

    def tensors_of(self, name: str) -> Tensors:
        """The header of a safetensors file, without downloading the rest."""
        if not self.holds(name):
            if self.entry.path:
                raise unavailable(self.entry, f"it has no {name}")
            reply = ask("header", self.entry.repository, name, self.revision)
            if reply.tensors is None:
                raise unavailable(self.entry, why_not(reply))
            return reply.tensors
        try:
            with safe_open(self.folder / name, "np") as file:
                slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
                return {key: (one.get_dtype(), one.get_shape()) for key, one in slices.items()}
        except SafetensorError as error:
            raise unavailable(self.entry, f"its {name} is damaged or incomplete") from error

    @property
    def shards(self) -> list[str]:
        return sorted(set(self.read_json(WEIGHTS_INDEX).get("weight_map", {}).values()))

    @property
    def holds_weights(self) -> bool:
        """Whether a whole model's weights are on this machine."""
        shards = self.shards if self.holds(WEIGHTS_INDEX) else []
        return self.holds(WEIGHTS) or (bool(shards) and all(map(self.holds, shards)))

    @property
    def _is_cached(self) -> bool:
        return self.holds(ADAPTER_WEIGHTS) or (self.holds_weights and self.holds("tokenizer.json"))

    def _listed_files(self) -> frozenset[str] | None:
        """What the commit holds, if that is known without the hub. `hf download` leaves such a list."""
        try:
            return _FILES_OF_COMMIT.get(self.revision) or frozenset(
                file.path for file in hub.get_cached_repo_tree(self.entry.repository, revision=self.revision)
            )
        except CachedRepoTreeNotFoundError:
            return None

    def _is_known_absent(self, name: str) -> bool:
        if (listed := self._listed_files()) is not None:
            return name not in listed
        is_recorded = hub.try_to_load_from_cache(self.entry.repository, name, revision=self.revision)
        return bool(is_recorded) or hub.is_offline_mode()

    def _ask_hub(self, name: str) -> Path | None:
        """A cache may hold only part of a repository. In offline mode, the operator vouches for it."""
        if self._is_known_absent(name):
            return None
        reply = ask("download", self.entry.repository, name, self.revision, OPTIONAL_FILE_SECONDS)
        if reply.path is None and reply.status != HTTPStatus.NOT_FOUND:
            raise unavailable(
                self.entry,
                f"the cache does not say whether it has a {name}, and {why_not(reply)}. "
                "Try again, or set HF_HUB_OFFLINE=1 if all of the model's files are in the cache",
            )
        return Path(reply.path) if reply.path else None


def unavailable(entry: CatalogEntry, reason: str) -> ModelUnavailable:
    return ModelUnavailable(f"The model {entry.alias} ({entry.repository}) cannot be loaded: {reason}.")


def why_not(failed: Reply) -> str:
    if failed.code == "GatedRepo":
        return "it is gated. Accept its terms on the hub, and set HF_TOKEN to a token of that account"
    if failed.code == "RevisionNotFound":
        return "its repository has no such revision"
    if failed.code == "RepoNotFound":
        return "the hub has no such repository. If it is private, set HF_TOKEN to a token that may read it"
    if failed.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return (
            f"the hub answered HTTP {failed.status}, as it does for a repository that does not exist, or is "
            "private or gated. Check the name. For a gated one, accept its terms on the hub, and set "
            "HF_TOKEN to a token of that account"
        )
    reason = f"the hub answered HTTP {failed.status}" if failed.status else failed.reason
    return f"its download failed ({reason or 'the hub cannot be reached'})"


def folder_revision(folder: Path) -> str:
    """A hash that changes when a folder's model does."""
    names = [CONFIG, "tokenizer.json"]
    if (folder / ADAPTER_CONFIG).is_file():
        names += [ADAPTER_CONFIG, "tokenizer_config.json", "chat_template.jinja"]
    present = [folder / name for name in names if (folder / name).is_file()]
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *present]):
        digest.update(path.name.encode() + samples_of(path))
    return digest.hexdigest()[:40]


def samples_of(path: Path) -> bytes:
    """A file's size, then all of a small file or 256 evenly spaced pieces of a large one."""
    size = path.stat().st_size
    pieces = [f":{size}".encode()]
    with path.open("rb") as file:
        for offset in range(0, size, max(size // 256, 16384)):
            file.seek(offset)
            pieces.append(file.read(16384))
    return b"".join(pieces)


def _fetch(entry: CatalogEntry, name: str, revision: str | None, *, use_network: bool = True) -> Path | None:
    """The file's path, or None if the repository has no such file."""
    try:
        cached = hub.try_to_load_from_cache(entry.repository, name, revision=revision)
    except (OSError, ValueError) as error:
        raise unavailable(entry, f"it cannot be looked up in the cache ({type(error).__name__})") from error
    if cached is not None or not use_network:
        return Path(cached) if isinstance(cached, str) else None
    reply = ask("download", entry.repository, name, revision)
    if reply.path is None and not reply.lacks_file:
        raise unavailable(entry, why_not(reply))
    return Path(reply.path) if reply.path else None
