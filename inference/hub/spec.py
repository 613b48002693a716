"""What can be known of a model without its weights or torch: its revision, shape and tokenizer."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from cachetools import LRUCache, cached
from msgspec.structs import replace

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.format.trace import ModelRef, ModelShape
from inference.hub.checkpoint import adapted_vocabulary
from inference.hub.config import read_text_config, shape_from
from inference.hub.files import ModelFiles
from inference.hub.prompt import PromptEncoder

FAILURE_MEMORY_SECONDS = 30
# Tokenizers are kept up to this many vocabulary entries in all: eight of GPT-2's size, or two of those and
# two of Qwen's. Their memory grows with their entries, and the web process must stay under 500 MB.
VOCABULARY_ENTRIES_KEPT = 410_000

_failures: dict[CatalogEntry, tuple[float, str]] = {}
_locks: defaultdict[CatalogEntry, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class ModelSpec:
    ref: ModelRef
    shape: ModelShape
    encoder: PromptEncoder
    end_ids: frozenset[int]
    files: ModelFiles


def read_spec(entry: CatalogEntry, *, download: bool = True) -> ModelSpec:
    """The spec, fetching configuration and tokenizer if need be. A failure is not retried at once."""
    entry.require_local()
    if not download:
        ModelFiles.locate(entry, download=False)
    with _locks[entry]:
        failed_at, message = _failures.get(entry, (None, ""))
        if failed_at is not None and time.monotonic() - failed_at < FAILURE_MEMORY_SECONDS:
            raise ModelUnavailable(message)
        try:
            return _read_spec(entry)
        except ModelUnavailable as error:
            _failures[entry] = (time.monotonic(), error.message)
            raise


def read_shape(entry: CatalogEntry, download: bool = False) -> ModelShape | None:
    """The shape alone, or None while the model's configuration is not to be had."""
    try:
        return shape_from(ModelFiles.locate(entry, download=download))
    except ModelUnavailable:
        return None


def _weight(spec: ModelSpec) -> int:
    """Never more than the whole, so that even the largest tokenizer is kept while it is the one in use."""
    return min(spec.encoder.vocabulary.size, VOCABULARY_ENTRIES_KEPT)


@cached(LRUCache(VOCABULARY_ENTRIES_KEPT, getsizeof=_weight), lock=threading.Lock())
def _read_spec(entry: CatalogEntry) -> ModelSpec:
    return spec_of(ModelFiles.locate(entry))


def spec_of(files: ModelFiles) -> ModelSpec:
    """As `read_spec`, but read anew, with nothing kept."""
    entry, config, shape = files.entry, read_text_config(files), shape_from(files)
    end_ids: list[int] = []
    for source in (config, files.read_json("generation_config.json")):
        listed = source.get("eos_token_id")
        end_ids += [i for i in (listed if isinstance(listed, list) else [listed]) if i is not None and i >= 0]
    encoder = PromptEncoder.from_files(files, config.get("bos_token_id"), end_ids)
    return ModelSpec(
        ref=ModelRef(entry.alias, entry.repository, files.revision),
        shape=replace(shape, vocab_size=adapted_vocabulary(files) or shape.vocab_size),
        encoder=encoder,
        end_ids=encoder.end_ids,
        files=files,
    )
