"""Getting models onto a device, and keeping those that fit a memory budget."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import torch

from inference.catalog import Catalog, CatalogEntry
from inference.decoding.fused.build import fuse
from inference.decoding.stock import StockDecoder
from inference.errors import DeviceLost, HeatmapError, ModelUnavailable
from inference.hub.checkpoint import Checkpoint, is_mxfp4
from inference.hub.files import ModelFiles
from inference.hub.repository import unavailable
from inference.hub.spec import ModelSpec, read_spec
from inference.network import checks, precision, weights
from inference.network.architecture import Architecture
from inference.network.devices import (
    choose_device,
    device_errors_explained,
    release_memory,
    require_memory,
    total_memory,
)
from inference.network.half_weights import stored_bytes
from inference.network.model import LoadedModel
from inference.network.prefix_cache import PrefixCache
from inference.plan import check_revision

logger = logging.getLogger(__name__)

# What the arithmetic is done in. Half precision costs exactness, so it is never chosen unasked.
DTYPES = {
    "auto": torch.float32,
    "float32": torch.float32,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
}
OnStage = Callable[[str], None]


class Models(Protocol):
    """Where a question finds its models. It asks often, so they must stay loaded."""

    def get(self, alias: str, revision: str | None) -> LoadedModel: ...


class ModelPool:
    """Loaded models, of which the least recently used makes way.

    `memory_budget` is in bytes, and is half the device's memory by default. The model in use is
    kept whatever its size. With `tuned` off, every model decodes with its own forward pass.
    """

    def __init__(
        self,
        catalog: Catalog,
        device: str = "auto",
        dtype: str = "auto",
        memory_budget: int | None = None,
        tuned: bool = True,
    ) -> None:
        self.catalog = catalog
        self._device_name, self._dtype_name = device, dtype
        self._memory_budget = memory_budget
        self._tuned = tuned
        self._models: dict[str, LoadedModel] = {}
        self.prefixes = PrefixCache(self._room)

    @property
    def loaded(self) -> list[str]:
        return list(self._models)

    def use_catalog(self, catalog: Catalog) -> None:
        """Switch to another catalog, and unload the models that it has dropped or changed."""
        for alias in self.loaded:
            if catalog.entries.get(alias) != self.catalog.entries.get(alias):
                del self._models[alias]
                release_memory()
        self.catalog = catalog

    def get(
        self, alias: str | None = None, revision: str | None = None, on_stage: OnStage | None = None
    ) -> LoadedModel:
        """The model, loaded if need be. `on_stage` hears "downloading" and "loading"."""
        alias = self.catalog.default if alias is None else alias
        if alias not in self.catalog.entries:
            raise ModelUnavailable(f"The model {alias} is not in this site's catalog.")
        model = self._models.pop(alias, None) or self._load(
            self.catalog.get(alias), on_stage or (lambda _: None)
        )
        self._models[alias] = model
        check_revision(model.spec.ref, revision)
        return model

    def _load(self, entry: CatalogEntry, on_stage: OnStage) -> LoadedModel:
        spec = fetch_model(entry, on_stage)
        on_stage("loading")
        checkpoint = Checkpoint.of(spec.files, spec.shape)
        with load_errors_explained(spec), device_errors_explained(), weights.no_hub_kernels():
            device = choose_device(self._device_name)
            dtype = choose_dtype(self._dtype_name)
            require_memory(checkpoint.bytes_in(dtype.itemsize), 0, device)
            self._make_room(checkpoint.bytes_in(dtype.itemsize), device)
            network = weights.read_network(spec, checkpoint, dtype, device)
            model = prepare(spec, network, may_fuse=self._tuned)
            # Only now is it known whether a kernel keeps a copy.
            self._make_room(model.nbytes, device)
            return replace(model, prefixes=self.prefixes)

    def _make_room(self, needed: int, device: torch.device) -> None:
        if self._memory_budget is None:
            self._memory_budget = total_memory(device) // 2
        while self._models and needed > self._room():
            del self._models[self.loaded[0]]
            release_memory()
        self.prefixes.trim(needed)

    def _room(self) -> int:
        """What the loaded weights leave of the budget."""
        return (self._memory_budget or 0) - sum(model.nbytes for model in self._models.values())


def fetch_model(entry: CatalogEntry, on_stage: OnStage = lambda _: None) -> ModelSpec:
    """Download what is not on this machine yet."""
    spec = read_spec(entry)
    if (entry.revision and entry.path) or entry.base:
        # The spec may have been read long ago. This refuses a pinned folder that has changed since.
        ModelFiles.locate(entry)
    # Before the download, which can take long.
    is_mxfp4(spec.files)
    if not spec.files.has_weights:
        on_stage("downloading")
    spec.files.fetch_weights()
    return spec


def choose_dtype(name: str) -> torch.dtype:
    if name not in DTYPES:
        raise ModelUnavailable(f"the dtype is set to {name}, and must be one of {', '.join(DTYPES)}")
    return DTYPES[name]


@contextmanager
def load_errors_explained(spec: ModelSpec) -> Iterator[None]:
    """Any failure becomes one that names the model and the cause, and not where its files are."""
    entry = spec.files.entry
    try:
        yield
    except DeviceLost:
        raise
    except HeatmapError as error:
        raise unavailable(entry, error.message.rstrip(".")) from error
    except Exception as error:
        logger.exception("Loading %s failed.", entry.alias)
        first_line = str(error).partition("\n")[0]
        for one in spec.files.repositories:
            for place in (one.folder, one.entry.path or one.folder):
                first_line = first_line.replace(str(place), one.entry.repository)
        raise unavailable(entry, f"{type(error).__name__}: {first_line[:200]}".rstrip(".")) from error


@torch.inference_mode()
def prepare(spec: ModelSpec, network: Any, *, may_fuse: bool) -> LoadedModel:
    ids = checks.sample_ids(spec.shape.vocab_size, spec.shape.context)
    expected = checks.own_logits(network, ids)
    checks.require_causal(network, ids, expected)
    checks.open_attention(network, ids, expected)
    architecture = Architecture(network)
    capabilities = checks.find_capabilities(architecture, ids, expected)
    if "attention" not in capabilities.unavailable:
        precision.widen_large_scores(architecture, ids)
    fused = fuse(architecture, ids, expected) if may_fuse else None
    # After fusing, which replaces the output layer's product.
    precision.set_logit_offset_apart(architecture, expected)
    # The fingerprint is worked out now, so that the first trace does not wait for it.
    logger.info("Loaded %s with tokenizer %s.", spec.ref.alias, spec.encoder.fingerprint)
    return LoadedModel(
        spec=spec,
        network=network,
        architecture=architecture,
        device=network.device,
        dtype=network.dtype,
        capabilities=capabilities,
        decoder=fused.decoder if fused else partial(StockDecoder, network, architecture, capabilities),
        decoder_name=fused.name if fused else "stock",
        nbytes=sum(map(stored_bytes, network.parameters())) + (fused.copied_bytes if fused else 0),
    )
