"""From what an operator types to a model that is pinned, measured and known to be loadable.

Only configuration, tokenizer and the headers of the weights are fetched, so the size is known first.
"""

import functools
import importlib.metadata
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from huggingface_hub import constants

from inference.catalog import ALIAS, Catalog, CatalogEntry
from inference.errors import InvalidInput, ModelUnavailable
from inference.hub.checkpoint import Checkpoint
from inference.hub.download import ask
from inference.hub.files import ModelFiles, pinned_to_its_files
from inference.hub.gguf_file import count_parameters, is_gguf
from inference.hub.memory import machine_memory, shortfall
from inference.hub.repository import COMMIT, CONFIG, Repository, unavailable, why_not
from inference.hub.spec import spec_of

__all__ = ["Source", "gguf_fits", "inspect_source", "is_gguf"]

Kind = Literal["hub", "folder", "adapter", "gguf"]

AUTO_MODELS = "transformers/models/auto/modeling_auto.py"
GENERATES = re.compile(r"CausalLM|LMHead|ConditionalGeneration")


@dataclass(frozen=True)
class Source:
    entry: CatalogEntry
    kind: Kind
    # All of its weights' files, a base's included, and those of them that are not on this machine yet.
    size_bytes: int
    download_bytes: int
    memory_bytes: int


def inspect_source(
    source: str,
    *,
    alias: str | None = None,
    base: str | None = None,
    catalog: Catalog | None = None,
    memory: int | None = None,
) -> Source:
    """`source` is a hub id with an optional @revision, a folder or a GGUF file, and may be an adapter.

    `base` is another of those, or an alias in `catalog`. `memory` is the worker's, in bytes, and this
    machine's by default. A refusal is an `InvalidInput` for the operator, and may name a path.
    """
    if alias and not ALIAS.fullmatch(alias):
        raise InvalidInput.of("alias", "An alias is up to 64 letters, digits, dots, dashes and underscores.")
    entry = CatalogEntry.of(source.strip(), "source")
    entry = replace(entry, alias=alias or _suggested_alias(entry))
    if base and base.strip():
        entry = replace(entry, base=(catalog or Catalog.load()).base_for(base.strip()))
    try:
        return _inspect(entry, memory or machine_memory())
    except ModelUnavailable as error:
        message = error.message.replace(" cannot be loaded: ", " cannot be added: ", 1)
        raise InvalidInput.of("source", message) from error


def gguf_fits(path: Path, memory: int | None = None) -> bool:
    """Whether this is a GGUF file whose weights would fit the memory, by a quick look at its header."""
    try:
        weight_bytes = Checkpoint(count_parameters(path), None).bytes_in() if is_gguf(path) else None
    except (OSError, ValueError, RecursionError):
        return False
    return weight_bytes is not None and not shortfall(weight_bytes, 0, memory or machine_memory())


def _inspect(entry: CatalogEntry, memory: int) -> Source:
    _refuse_folder_of_gguf_files(entry)
    files = ModelFiles.locate(_at_latest_commit(entry))
    _require_causal(files.model)
    checkpoint = Checkpoint.of(files, spec_of(files).shape)
    if sizes := shortfall(checkpoint.bytes_in(), 0, memory):
        raise unavailable(entry, f"it is too large: its {sizes}")
    weights = [(one.size_of(name) or 0, one.holds(name)) for one, name in files.weight_files()]
    size = sum(size for size, _ in weights) + (files.gguf.stat().st_size if files.gguf else 0)
    if download := sum(size for size, is_here in weights if not is_here):
        _require_disk_space(entry, download)
    pinned = replace(_pinned(files), download_mb=round(size / 1e6) if download else None)
    kind: Kind = "adapter" if files.adapter else "gguf" if files.gguf else "folder" if entry.path else "hub"
    return Source(pinned, kind, size, download, checkpoint.bytes_in())


def _suggested_alias(entry: CatalogEntry) -> str:
    name = entry.repository.rpartition("/")[2].lower().removesuffix(".gguf")
    return re.sub(r"[^a-z0-9._]+", "-", name).strip("-._")[:64] or "model"


def _at_latest_commit(entry: CatalogEntry) -> CatalogEntry:
    """The cache may remember an older commit of a branch. It is believed only if the hub does not answer."""
    if entry.path is not None or COMMIT.fullmatch(entry.revision or ""):
        return entry
    reply = ask("measure", entry.repository, CONFIG, entry.revision)
    if reply.code in ("RepoNotFound", "RevisionNotFound", "GatedRepo"):
        raise unavailable(entry, why_not(reply))
    return replace(entry, revision=reply.commit or entry.revision)


def _pinned(files: ModelFiles) -> CatalogEntry:
    own, *bases = (
        pinned_to_its_files(one.entry) if one.entry.path else replace(one.entry, revision=one.revision)
        for one in files.repositories
    )
    return replace(own, base=next((replace(base, alias=base.repository) for base in bases), None))


def _refuse_folder_of_gguf_files(entry: CatalogEntry) -> None:
    is_other_folder = (
        entry.path is not None and entry.path.is_dir() and not any(entry.path.glob("*config.json"))
    )
    if is_other_folder and entry.path and (file := min(entry.path.glob("*.gguf"), default=None)):
        raise unavailable(entry, f"its folder has no {CONFIG}. For a GGUF file, give the file itself: {file}")


def _require_causal(model: Repository) -> None:
    """As far as the configuration shows. The checks at load have the last word."""
    config = model.read_json(CONFIG)
    family, classes = str(config.get("model_type")), list(map(str, config.get("architectures") or []))
    causal, masked = _model_types("CAUSAL_LM"), _model_types("MASKED_LM")
    if family not in causal and config.get("auto_map"):
        raise unavailable(model.entry, "it needs its repository's own code, which is never run")
    # A model that was saved with no head may still have its output layer, tied to its embedding.
    has_other_head = any("For" in name or family in masked for name in classes)
    is_other = has_other_head and not any(map(GENERATES.search, classes))
    if family not in causal or is_other or config.get("is_encoder_decoder"):
        kind = (classes[0] if classes else family)[:60]
        raise unavailable(
            model.entry, f"it is not a causal language model that transformers knows, but {kind}"
        )


@functools.cache
def _model_types(task: str) -> frozenset[str]:
    """Those that `transformers` has for a task. Its table is read as text, since importing it takes torch."""
    file = importlib.metadata.distribution("transformers").locate_file(AUTO_MODELS)
    source = Path(str(file)).read_text(encoding="utf-8")
    table = source.partition(f"\nMODEL_FOR_{task}_MAPPING_NAMES = ")[2].partition("\n)\n")[0]
    return frozenset(re.findall(r'\(\s*"([\w-]+)",', table))


def _require_disk_space(entry: CatalogEntry, download: int) -> None:
    if download > (free := shutil.disk_usage(Path(constants.HF_HUB_CACHE)).free):
        sizes = f"its download takes {download / 1e9:.1f} GB, and the disk has {free / 1e9:.1f} GB free"
        raise unavailable(entry, f"it is too large: {sizes}")
