"""Using a model that is already in memory, and leaving it exactly as it was.

The engine changes a model's mode, attention function and hooks. So it gets a clone: a copy of the modules
that shares the weights' memory. The owner's hooks run in the clone too, as part of what the model computes.
"""

import copy
import hashlib
import json
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from inference.catalog import CatalogEntry
from inference.errors import InvalidInput, ModelUnavailable
from inference.hub.prompt import NAMED_TOKENS
from inference.hub.spec import read_spec
from inference.loading import load_errors_explained, prepare
from inference.network import checks
from inference.network.adapted import adapter_states, base_of, unwrap_saved_modules
from inference.network.architecture import Architecture, keep_logits_in_float32
from inference.network.devices import device_errors_explained
from inference.network.model import LoadedModel
from inference.network.tolerance import agree

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_WHOLE_NUMBERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_LOGITS_REMEMBERED = 256


@dataclass
class InMemoryModel:
    """`entry` is a folder with the configuration and tokenizer. Its revision follows the weights too."""

    entry: CatalogEntry
    _network: Any
    _checksum: str
    # A few logits of the first use, by which a hook or an adapter that came or went is noticed.
    _logits: Tensor | None = None

    @classmethod
    def of(cls, network: Any, tokenizer: Any, name: str | None = None) -> "InMemoryModel":
        """`network` may be a `PeftModel`. `name` is what its traces call it."""
        network = _without_peft_wrapper(network)
        _check_kinds(network, tokenizer)
        checksum = _checksum(network)
        folder = _write_folder(_files(network, tokenizer, checksum))
        # It may have been trained since, so it never passes for the model that it was loaded from.
        origin = re.sub(r"[^A-Za-z0-9._-]", "", Path(network.name_or_path).name).lstrip("._-")
        alias = name or f"{origin[:50] or network.config.model_type or 'model'}-in-memory"
        return cls(CatalogEntry(alias, alias, path=folder), network, checksum)

    def load(self) -> LoadedModel:
        """The clone, checked as any model is at load. It is refused if the model has since changed."""
        spec, is_first = read_spec(self.entry), self._logits is None
        with load_errors_explained(spec), device_errors_explained():
            clone = _clone(self._network)
            with torch.inference_mode():
                ids = checks.sample_ids(spec.shape.vocab_size, spec.shape.context)
                logits = checks.own_logits(clone, ids)[:, :_LOGITS_REMEMBERED].to("cpu", copy=True)
            if self._logits is None:
                self._logits = logits
            if is_first or (
                _checksum(self._network) == self._checksum and agree(logits, self._logits, clone.dtype)
            ):
                _stop_sharing_checked_layers(clone)
                # Fusing would rearrange the weights.
                return prepare(spec, clone, may_fuse=False)
        raise ModelUnavailable(
            f"The weights or hooks of {self.entry.alias} have changed since this trace was made, so an "
            "answer would not be about this trace. Make the trace again."
        )


def _without_peft_wrapper(network: Any) -> Any:
    """The model inside a `PeftModel`, which has the adapter's layers in it."""
    for config in getattr(network, "peft_config", {}).values():
        # These do part of their work in the wrapper's own forward pass.
        if config.peft_type != "LORA" or config.alora_invocation_tokens:
            kind = "activated LoRA" if config.peft_type == "LORA" else config.peft_type.value
            raise InvalidInput.of(
                "model", f"Of PEFT's adapters only plain LoRA and DoRA are taken; found {kind}."
            )
    return network.get_base_model() if hasattr(network, "get_base_model") else network


def _check_kinds(network: Any, tokenizer: Any) -> None:
    if not isinstance(network, transformers.PreTrainedModel) or network.get_output_embeddings() is None:
        raise InvalidInput.of(
            "model",
            "model must be an alias, a hub id, a folder, a GGUF file, a PeftModel, or what "
            f"AutoModelForCausalLM loads; found {type(network).__name__}. Unwrap a compiled model first.",
        )
    if getattr(network, "is_quantized", False):
        raise InvalidInput.of("model", "A quantised model's weights cannot be read. Load it unquantised.")
    devices = sorted({str(parameter.device) for parameter in network.parameters()})
    if len(devices) > 1 or "meta" in devices:
        message = f"The model's weights must all be on one device; they are on {', '.join(devices)}."
        raise InvalidInput.of("model", message)
    if not hasattr(tokenizer, "backend_tokenizer"):
        found = "none" if tokenizer is None else type(tokenizer).__name__
        message = f"A model in memory needs tokenizer=, a fast one as AutoTokenizer loads; found {found}."
        raise InvalidInput.of("tokenizer", message)


def _clone(network: Any) -> Any:
    # `deepcopy` takes what it finds in `shared` as already copied.
    shared: dict[int, Any] = {}
    for module in network.modules():
        hooks = [hook for kind in _HOOKS for hook in getattr(module, kind).values()]
        tensors = [value for value in vars(module).values() if isinstance(value, Tensor)]
        shared |= {id(value): value for value in (*hooks, *tensors, *module.buffers(recurse=False))}
    shared |= {id(one): nn.Parameter(one.detach(), requires_grad=False) for one in network.parameters()}
    clone = copy.deepcopy(network, shared).eval()
    unwrap_saved_modules(clone)
    clone.config.update({"return_dict": True, "output_attentions": False, "output_hidden_states": False})
    clone.set_attn_implementation("eager")
    clone.set_experts_implementation("eager")
    if clone.dtype != torch.float32 and isinstance(base_of(head := clone.get_output_embeddings()), nn.Linear):
        keep_logits_in_float32(clone)
    elif clone.dtype != torch.float32:
        head.register_forward_hook(lambda module, inputs, logits: logits.float())
    return clone


def _stop_sharing_checked_layers(clone: Any) -> None:
    """The checks set these weights to zero for a moment, which an interruption could make for good."""
    architecture = Architecture(clone)
    for layer in checks.edited_layers(architecture):
        for parameter in architecture.blocks[layer].module.parameters():
            parameter.data = parameter.data.clone()


def _checksum(network: Any) -> str:
    """Of every weight, at the speed of memory: the bits of each row and column are summed on the device."""
    digest = hashlib.sha256("".join(map(repr, adapter_states(network))).encode())
    for name, parameter in network.named_parameters():
        kind = _WHOLE_NUMBERS[parameter.element_size()]
        bits = torch.atleast_2d(parameter.detach()).view(kind)
        digest.update(f"{name} {parameter.dtype}".encode())
        for axis in (-1, -2):
            digest.update(bits.sum(dim=axis, dtype=kind).cpu().numpy().tobytes())
    return digest.hexdigest()


def _files(network: Any, tokenizer: Any, checksum: str) -> dict[str, str]:
    """What `read_spec` reads. `save_pretrained` would write the weights, and change the configuration."""
    template = tokenizer.chat_template
    if isinstance(template, dict):
        template = [{"name": name, "template": source} for name, source in template.items()]
    named = {name: getattr(tokenizer, name) for name in NAMED_TOKENS}
    generation = getattr(network, "generation_config", None)
    config = json.loads(network.config.to_json_string(use_diff=False))
    return {
        "config.json": json.dumps(config | {"weights_checksum": checksum}),
        "generation_config.json": json.dumps({"eos_token_id": getattr(generation, "eos_token_id", None)}),
        "tokenizer.json": tokenizer.backend_tokenizer.to_str(),
        "tokenizer_config.json": json.dumps(named | {"chat_template": template}),
    }


def _write_folder(files: dict[str, str]) -> Path:
    """The same files get the same folder, so that their tokenizer is read once."""
    folder = Path(_scratch().name) / hashlib.sha256("".join(files.values()).encode()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    """Removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="heatmap-")
