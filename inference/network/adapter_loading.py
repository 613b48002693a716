"""Putting a LoRA adapter on a model with `peft`. It is never merged, which would round it."""

import re
from typing import Any

import torch

from inference.errors import ModelUnavailable
from inference.hub.repository import ADAPTER_WEIGHTS, Repository
from inference.network.adapted import unwrap_saved_modules

ANOTHER_BASE = "it is an adapter for another base"
# What `peft` puts into the name of a parameter that it saves whole.
WRAPPER_NAMES = re.compile(r"^base_model\.model\.|\.(base_layer|token_adapter|modules_to_save)(?=\.)")
# With a resized vocabulary, `peft` saves such a parameter again under these names, and never reads them.
SECOND_COPY = re.compile(r"\.(modules_to_save|original_module)\.")


def apply_adapter(network: Any, adapter: Repository, vocab_size: int, dtype: torch.dtype) -> None:
    """`vocab_size` counts the tokens that the adapter adds. `dtype` is that of the arithmetic."""
    # It takes seconds to import.
    import peft

    _resize_vocabulary(network, vocab_size)
    # The adapter's own values for these would be rounded to the precision in which the base's are stored.
    replaced = {WRAPPER_NAMES.sub("", name) for name in adapter.tensors_of(ADAPTER_WEIGHTS)}
    for name, parameter in network.named_parameters(remove_duplicate=False):
        if name in replaced:
            parameter.data = parameter.data.to(dtype)
    config = peft.LoraConfig.from_pretrained(str(adapter.folder))
    config.inference_mode = True
    # Where the base was when it was trained, which `peft` would warn of.
    config.base_model_name_or_path = None
    try:
        wrapped = peft.PeftModel(network, config)
    except peft.utils.error.NoMatchingPeftModuleError as error:
        raise ModelUnavailable(f"{ANOTHER_BASE}: this one has none of the modules that it adapts") from error
    try:
        report = wrapped.load_adapter(
            str(adapter.folder), "default", torch_device="cpu", strict_adapter_check="ignore"
        )
    except RuntimeError as error:
        if (wrong := re.search(r"size mismatch for (\S+):", str(error))) is None:
            raise
        raise ModelUnavailable(f"{ANOTHER_BASE}: its {wrong[1]} has another size") from error
    # `peft` would leave these out, or leave them as they start, and give the numbers of neither model.
    if unplaced := [name for name in report.unexpected_keys if not SECOND_COPY.search(name)]:
        raise ModelUnavailable(f"{ANOTHER_BASE}: this one has no place for {min(unplaced)}")
    if report.missing_keys:
        raise ModelUnavailable(f"{ANOTHER_BASE}: it has no {min(report.missing_keys)}")
    unwrap_saved_modules(network)
    if any(layer.weight[-1].isnan().any() for layer in _token_layers(network)):
        raise ModelUnavailable(
            "its adapter adds tokens, but does not hold both the embedding and the output layer for them"
        )


def _resize_vocabulary(network: Any, size: int) -> None:
    """New rows are NaN until the adapter fills them, so that random ones cannot pass for trained ones."""
    if size != (before := len(network.get_input_embeddings().weight)):
        network.resize_token_embeddings(size, mean_resizing=False)
        for layer in _token_layers(network):
            layer.weight.data[before:] = torch.nan


def _token_layers(network: Any) -> list[Any]:
    return [network.get_input_embeddings(), network.get_output_embeddings()]
