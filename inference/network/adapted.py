"""Layers that carry an adapter. They stay `peft`'s own modules, so that the numbers are `peft`'s."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

# What a `peft` layer, and its wrapper for trainable tokens, call the module that they are around.
INNER_NAMES = ("base_layer", "original_module")


@dataclass(frozen=True)
class LowRank:
    """A plain LoRA layer adds `scale * up @ down` to its weight. down: [rank, in]; up: [out, rank]."""

    down: Tensor
    up: Tensor
    scale: float


def base_of(module: Any) -> Any:
    """The module itself, or the one that it adapts."""
    inner = next((getattr(module, name) for name in INNER_NAMES if hasattr(module, name)), None)
    return module if inner is None else base_of(inner)


def is_adapted(module: Any) -> bool:
    return base_of(module) is not module


def low_rank_updates(linear: Any) -> list[LowRank] | None:
    """All that adapters add to a linear module. None if they do anything else, as DoRA does."""
    if not is_adapted(linear):
        return []
    if not hasattr(linear, "lora_A") or is_adapted(linear.base_layer) or linear.lora_variant:
        return None
    # A model in memory may have adapters that are switched off, or already part of the weight.
    if linear.disable_adapters or linear.merged or not set(linear.lora_A) <= set(linear.active_adapters):
        return None
    pairs = [(linear.lora_A[name], linear.lora_B[name], linear.scaling[name]) for name in linear.lora_A]
    if any(up.bias is not None for _, up, _ in pairs):
        return None
    return [LowRank(down.weight.data, up.weight.data, scale) for down, up, scale in pairs]


def unwrap_saved_modules(network: nn.Module) -> None:
    """Put each module that was trained whole, such as an output layer, in place of `peft`'s wrapper."""
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if (saved := dict(child.named_children()).get("modules_to_save")) is None:
                continue
            wrapper: Any = child
            active = [] if wrapper.disable_adapters else wrapper.active_adapters
            copies = (copy for adapter, copy in saved.named_children() if adapter in active)
            setattr(parent, name, next(copies, wrapper.original_module))


def adapter_states(network: nn.Module) -> list[object]:
    """Which adapters are switched on, and how strongly: what sets a model's numbers besides its weights."""
    layers: list[Any] = [module for module in network.modules() if is_adapted(module)]
    return [(one.active_adapters, one.disable_adapters, getattr(one, "scaling", None)) for one in layers]
