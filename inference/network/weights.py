"""Reading a model's weights into a `transformers` model, without running any repository's code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn
from unittest import mock

import torch
import transformers
from safetensors import safe_open
from torch import nn

from inference.errors import ModelUnavailable
from inference.hub.checkpoint import Checkpoint, is_mxfp4
from inference.hub.files import ModelFiles
from inference.hub.spec import ModelSpec
from inference.network.adapter_loading import apply_adapter
from inference.network.architecture import keep_logits_in_float32
from inference.network.half_weights import hold_as_published

# The names through which `transformers` downloads a kernel and imports it. The first is bound to the second
# when its module is imported, so it is replaced first.
KERNEL_LOADERS = ("transformers.integrations.hub_kernels.get_kernel_hub", "kernels.get_kernel")


def read_network(spec: ModelSpec, checkpoint: Checkpoint, dtype: torch.dtype, device: torch.device) -> Any:
    """A model that computes in `dtype`. In float32, matrices published in half precision keep their size."""
    transformers.logging.disable_progress_bar()
    files = spec.files
    half = getattr(torch, checkpoint.half) if checkpoint.half and dtype == torch.float32 else None
    with _unmapped_files(), _matrices_in(half), _adapter_left_out(), _no_gguf_progress_bar():
        network, report = transformers.AutoModelForCausalLM.from_pretrained(
            files.folder,
            dtype=dtype,
            # Stated, since a config.json may name a hub kernel for either.
            attn_implementation="eager",
            experts_implementation="eager",
            use_kernels=False,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
            **_unpacking_options(files),
        )
    # `transformers` fills what is missing with random numbers, which would give a made-up trace.
    if missing := sorted(report["missing_keys"]):
        raise ModelUnavailable(f"its weights lack {len(missing)} tensors, such as {missing[0]}")
    if files.gguf and (divisors := getattr(network.config, "rope_frequency_divisors", None)):
        network.base_model.rotary_emb.inv_freq /= torch.tensor(divisors)
    if files.adapter:
        apply_adapter(network, files.adapter, spec.shape.vocab_size, dtype)
    network.eval().requires_grad_(False).to(device)
    if dtype == torch.float32:
        hold_as_published(network)
    else:
        keep_logits_in_float32(network)
    return network


def _unpacking_options(files: ModelFiles) -> dict[str, Any]:
    """What `from_pretrained` needs to dequantise the weights."""
    if files.gguf:
        return {
            "gguf_file": str(files.gguf),
            "config": transformers.AutoConfig.from_pretrained(files.folder),
            "quantization_config": transformers.GgufConfig(dequantize=True),
        }
    return {"quantization_config": transformers.Mxfp4Config(dequantize=True)} if is_mxfp4(files) else {}


@contextmanager
def _adapter_left_out() -> Iterator[None]:
    """`transformers` would apply one that lies beside the weights, in the precision of their storage."""
    with mock.patch(
        "transformers.modeling_utils.maybe_load_adapters", lambda path, *_, **__: (None, path, {})
    ):
        yield


@contextmanager
def _no_gguf_progress_bar() -> Iterator[None]:
    """It ignores `disable_progress_bar`, and would be drawn into the worker's log."""
    with mock.patch("transformers.modeling_gguf_pytorch_utils.tqdm", transformers.logging.tqdm):
        yield


@contextmanager
def _unmapped_files() -> Iterator[None]:
    """Read one tensor at a time. A mapped file would stay resident beside every rearranged weight."""

    def open_unmapped(path: str, **options: Any) -> Any:
        return safe_open(path, **options | {"backend": "pread"})

    with mock.patch("transformers.modeling_utils.safe_open", open_unmapped):
        yield


@contextmanager
def _matrices_in(half: torch.dtype | None) -> Iterator[None]:
    """`transformers` reads each tensor in the precision of the empty parameter that it is to fill.

    Asking it for a half-precision model instead would round constants, such as Gemma's embedding scale.
    """

    def narrow(module: nn.Module, name: str, parameter: nn.Parameter) -> nn.Parameter | None:
        if half and parameter.is_meta and parameter.dim() > 1 and parameter.dtype == torch.float32:
            return nn.Parameter(torch.empty_like(parameter, dtype=half))
        return None

    with nn.modules.module.register_module_parameter_registration_hook(narrow):  # type: ignore[arg-type]
        yield


@contextmanager
def no_hub_kernels() -> Iterator[None]:
    """Some families fetch a kernel whatever `use_kernels` says: GPT-Neo's module does as it is imported."""

    def refuse(name: str, *args: Any, **options: Any) -> NoReturn:
        raise FileNotFoundError(f"{name} is a hub kernel, and no repository's code is run")

    with ExitStack() as stack:
        for loader in KERNEL_LOADERS if transformers.utils.is_kernels_available() else ():
            stack.enter_context(mock.patch(loader, refuse))
        yield
