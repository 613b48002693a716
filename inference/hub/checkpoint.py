"""What the headers of a model's weights say, with no weight read or downloaded."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import prod

from inference.format.trace import ModelShape
from inference.hub import gguf_file
from inference.hub.adapter_config import GIVE_A_BASE
from inference.hub.download import Tensors
from inference.hub.files import ModelFiles
from inference.hub.repository import ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, unavailable

HALF_KINDS = {"F16": "float16", "BF16": "bfloat16"}
HEADERS_AT_ONCE = 8
# Checkpoints differ in what comes before a layer's number, so a module is known by that and what follows.
LAYER_WEIGHT = re.compile(r"(?:^|\.)(\d+)\.(.+)\.weight$")
LAYER_LORA = re.compile(r"\.(\d+)\.(.+)\.lora_A\.weight$")
TOKEN_ROWS = re.compile(r"\.(embed_tokens|wte|embed_in|word_embeddings|lm_head|embed_out)\.(.+\.)?weight$")


@dataclass(frozen=True)
class Checkpoint:
    parameters: int
    # The half precision in which all of its matrices were published, or None.
    half: str | None
    adapter_parameters: int = 0

    @classmethod
    def of(cls, files: ModelFiles, shape: ModelShape) -> "Checkpoint":
        """Weights that could not be loaded are refused, so that they need not be downloaded first."""
        is_mxfp4(files)
        with ThreadPoolExecutor(HEADERS_AT_ONCE) as threads:
            headers = list(threads.map(lambda file: file[0].tensors_of(file[1]), files.weight_files()))
        adapter = headers.pop() if files.adapter else {}
        tensors = {name: tensor for header in headers for name, tensor in header.items()}
        if files.adapter and (misfit := _misfit(files, shape, adapter, tensors)):
            reason = f"it is an adapter for another base than {files.model.entry.repository}: {misfit}"
            raise unavailable(files.entry, f"{reason}. {GIVE_A_BASE}")
        if files.gguf:
            return cls(gguf_file.count_parameters(files.gguf), None, _count(adapter))
        kinds = {kind for kind, sizes in tensors.values() if len(sizes) > 1 and "F" in kind}
        return cls(_count(tensors), HALF_KINDS.get(kinds.pop()) if len(kinds) == 1 else None, _count(adapter))

    def bytes_in(self, itemsize: int = 4) -> int:
        """What the weights take in memory, in a model that computes with numbers of `itemsize` bytes."""
        return self.parameters * (2 if self.half else itemsize) + self.adapter_parameters * 4


def is_mxfp4(files: ModelFiles) -> bool:
    """Whether the safetensors are quantised in the one way that can be unpacked. Any other is refused."""
    config = files.model.read_json(CONFIG)
    sections = (config, config.get("text_config") or {})
    stated = [section.get(name) for section in sections for name in ("quantization_config", "quantization")]
    if (quantisation := next((one for one in stated if isinstance(one, dict)), None)) is None:
        return False
    if (method := quantisation.get("quant_method")) == "mxfp4":
        return True
    advice = (
        "Give its unquantised repository as the base"
        if files.adapter
        else "Use the model's unquantised repository"
    )
    raise unavailable(
        files.model.entry,
        f"its weights are quantised{f' ({str(method)[:40]})' if method else ''}, and of quantised weights "
        f"only MXFP4 and GGUF files can be read. {advice}",
    )


def adapted_vocabulary(files: ModelFiles) -> int | None:
    """The rows of the embedding that an adapter brings with it, as one does that was given new tokens."""
    if files.adapter is None or files.adapter.size_of(ADAPTER_WEIGHTS) is None:
        return None
    tensors = files.adapter.tensors_of(ADAPTER_WEIGHTS)
    saved = (
        sizes for name, (_, sizes) in tensors.items() if TOKEN_ROWS.search(name) and ".lora_" not in name
    )
    return next((sizes[0] for sizes in saved), None)


def _count(tensors: Tensors) -> int:
    # A byte of MXFP4 holds two weights.
    return sum(prod(sizes) * (2 if kind == "U8" else 1) for kind, sizes in tensors.values())


def _misfit(files: ModelFiles, shape: ModelShape, adapter: Tensors, base: Tensors) -> str | None:
    """How the adapter's matrices fail to fit the base's, as far as their names and shapes show."""
    adapted = {
        (int(found[1]), found[2]): sorted([sizes[-1], adapter[other][1][0]])
        for name, (_, sizes) in adapter.items()
        # `peft` adapts a layer's experts as one tensor, whereas a checkpoint may list them one by one.
        if (found := LAYER_LORA.search(name)) and "experts" not in name
        if (other := name.replace(".lora_A.", ".lora_B.")) in adapter
    }
    if not adapted:
        return None
    if (layers := max(layer for layer, _ in adapted) + 1) > shape.num_layers:
        return f"it adapts {layers} layers, and this base has {shape.num_layers}"
    if files.gguf:
        is_as_wide = any(shape.hidden_dim in sizes for sizes in adapted.values())
        return None if is_as_wide else f"none of its matrices has this base's width, {shape.hidden_dim}"
    shapes = defaultdict(list)
    for name, (_, sizes) in base.items():
        if found := LAYER_WEIGHT.search(name):
            shapes[int(found[1]), found[2]].append(sorted(sizes))
    modules = {module for _, module in adapted}
    if not adapted.keys() & shapes.keys():
        return f"it adapts {min(modules)}, which this base does not have"
    for (layer, module), sizes in adapted.items():
        if (own := shapes.get((layer, module))) and sizes not in own:
            theirs = " by ".join(map(str, own[0]))
            return f"its {module} is {sizes[0]} by {sizes[1]}, and this base's is {theirs}"
    is_short = any(layers <= layer < shape.num_layers and module in modules for layer, module in shapes)
    if is_short and _adapts_every_layer(files):
        return f"it was made for {layers} layers, and this base has {shape.num_layers}"
    return None


def _adapts_every_layer(files: ModelFiles) -> bool:
    config = files.read_json(ADAPTER_CONFIG)
    targets = config.get("target_modules")
    is_selective = config.get("layers_to_transform") is not None or config.get("exclude_modules")
    return isinstance(targets, list) and not is_selective and not re.search(r"\d\.", " ".join(targets))
