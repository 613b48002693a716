"""Reading a model's weights into a `transformers` model, without running any repository's code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import torch
import transformers
from safetensors import safe_open
from torch import nn

from inference.errors import ModelUnavailable
from inference.hub.files import ModelFiles
from inference.network.architecture import keep_logits_in_float32
from inference.network.half_weights import hold_as_published

# The names through which `transformers` downloads a kernel and imports it. The first is bound to the second
# when its module is imported, so it is replaced first.
KERNEL_LOADERS = ("transformers.integrations.hub_kernels.get_kernel_hub", "kernels.get_kernel")
HALF_KINDS = {"F16": torch.float16, "BF16": torch.bfloat16}


@dataclass(frozen=True)
class Checkpoint:
    """What the headers of a model's files say, with no weight read."""

    parameters: int
    # The half precision in which all of its matrices were published, or None.
    half: torch.dtype | None

    @classmethod
    def of(cls, weight_files: list[Path]) -> "Checkpoint":
        parameters, kinds = 0, set()
        for path in weight_files:
            with safe_open(path, "pt") as file:
                for name in file.keys():  # noqa: SIM118
                    tensor = file.get_slice(name)
                    shape, kind = tensor.get_shape(), tensor.get_dtype()
                    # A byte of MXFP4 holds two weights.
                    parameters += prod(shape) * (2 if kind == "U8" else 1)
                    if len(shape) > 1 and "F" in kind:
                        kinds.add(kind)
        return cls(parameters, HALF_KINDS.get(kinds.pop()) if len(kinds) == 1 else None)

    def bytes_in(self, dtype: torch.dtype) -> int:
        """What the weights take in memory, in a model that computes in `dtype`."""
        return self.parameters * (self.half or dtype).itemsize


def quantisation_options(files: ModelFiles) -> dict[str, Any]:
    """What `from_pretrained` needs to unpack a quantised checkpoint. A kind that it cannot is refused."""
    config = files.read_json("config.json")
    sections = (config, config.get("text_config") or {})
    stated = [section.get(name) for section in sections for name in ("quantization_config", "quantization")]
    if (quantisation := next((one for one in stated if isinstance(one, dict)), None)) is None:
        return {}
    if (method := quantisation.get("quant_method")) == "mxfp4":
        return {"quantization_config": transformers.Mxfp4Config(dequantize=True)}
    raise ModelUnavailable(
        f"its weights are quantised{f' ({str(method)[:40]})' if method else ''}, and of quantised weights "
        "only MXFP4 can be read. Use the model's unquantised repository"
    )


def read_network(files: ModelFiles, checkpoint: Checkpoint, dtype: torch.dtype, device: torch.device) -> Any:
    """A model that computes in `dtype`. In float32, matrices published in half precision keep their size."""
    transformers.logging.disable_progress_bar()
    with _unmapped_files(), _matrices_in(checkpoint.half if dtype == torch.float32 else None):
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
            **quantisation_options(files),
        )
    # `transformers` fills what is missing with random numbers, which would give a made-up trace.
    if missing := sorted(report["missing_keys"]):
        raise ModelUnavailable(f"its weights lack {len(missing)} tensors, such as {missing[0]}")
    network.eval().requires_grad_(False).to(device)
    if dtype == torch.float32:
        hold_as_published(network)
    else:
        keep_logits_in_float32(network)
    return network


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
